/** The flag that gives a child the file with its contract. */
export const CONTRACT_FLAG = "subagent-contract";
