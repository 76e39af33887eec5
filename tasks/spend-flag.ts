/** The flag of the child's extension that makes it ask its parent before each request. */
export const SPEND_FLAG = "subagent-asks-to-spend";
