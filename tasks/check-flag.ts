/** The flag of Pi's that gives a child the file with its check, and the type of the entries that report on it. */
export const CHECK_FLAG = "subagent-check";
export const CHECK_ENTRY = "pi-fleet.check";
