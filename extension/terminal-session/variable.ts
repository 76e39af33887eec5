/** Tells the extension whose session it is in. Pi's shell commands inherit it, and have no use for it. */
export const LOAN_VARIABLE = "PI_FLEET_LOAN";
export type Loan = { stateDir: string; who: string; reportFile: string; cost: number };
