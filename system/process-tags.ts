/** A comma-separated list of the instances and subagents that a process belongs to, outermost first. */
export const TAGS_VARIABLE = "PI_FLEET_TAGS";
/** In place of tags: this process belongs to nobody, whoever started it. */
export const UNOWNED = "none";

export const tagsIn = (env: NodeJS.ProcessEnv): string[] =>
	(env[TAGS_VARIABLE] ?? "").split(",").filter((tag) => tag && tag !== UNOWNED);

/** Adds `tag` to the tags that `env` already carries. */
export function tagged<Variables extends NodeJS.ProcessEnv>(env: Variables, tag: string): Variables {
	return { ...env, [TAGS_VARIABLE]: [...tagsIn(env), tag].join(",") };
}
