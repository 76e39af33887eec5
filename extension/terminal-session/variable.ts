/** Tells the extension whose session it is in. Pi's shell commands inherit it, and have no use for it. */
export const TERMINAL_SESSION_VARIABLE = "PI_FLEET_LOAN";
export type TerminalSession = { stateDir: string; who: string; reportFile: string; cost: number };
