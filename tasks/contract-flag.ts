/** The flag that gives a child the file with its contract. */
export const CONTRACT_FLAG = "subagent-contract";

/** The type of the message that asks a child to repair its answer. */
export const REPAIR_MESSAGE = "pi-fleet.repair";
