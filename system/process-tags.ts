/** A comma-separated list of the instances and subagents that a process belongs to, outermost first. */
export const TAGS_VARIABLE = "PI_FLEET_TAGS";
/** In place of tags: this process belongs to nobody, whoever started it. */
export const UNOWNED = "none";
