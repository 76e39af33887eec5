import { TAGS_VARIABLE, UNOWNED } from "../system/process-tags.ts";
import { PACKAGE_COPY_VARIABLE } from "./package-copy.ts";

export type Environment = Record<string, string>;

/** Set inside a subagent, where delegating again is refused. */
export const DEPTH_VARIABLE = "PI_FLEET_SUBAGENT_DEPTH";
/** Inside an instance, its id. */
export const INSTANCE_VARIABLE = "PI_FLEET_INSTANCE";
/** Set for the requests of a slash command, which are a person's though they come from a Pi. */
export const TYPED_VARIABLE = "PI_FLEET_TYPED";
/** Pi's bash tool sets this to the id of its session. */
export const SESSION_VARIABLE = "PI_SESSION_ID";

/** What Pi's bash tool and our own launchers tell a process about the Pi it runs under. */
const describesCaller = (name: string): boolean =>
	name.startsWith("PI_SESSION_") ||
	[
		"PI_PROVIDER",
		"PI_MODEL",
		"PI_REASONING_LEVEL",
		"PI_CODING_AGENT",
		"AI_AGENT",
		DEPTH_VARIABLE,
		INSTANCE_VARIABLE,
		TYPED_VARIABLE,
		PACKAGE_COPY_VARIABLE,
	].includes(name);

export const definedVariables = (env: NodeJS.ProcessEnv): Environment =>
	Object.fromEntries(Object.entries(env).filter((entry): entry is [string, string] => entry[1] !== undefined));

/** The environment for a process that must outlive its caller, even when the caller runs inside a Pi. */
export function unowned(env: NodeJS.ProcessEnv): Environment {
	const kept = Object.entries(definedVariables(env)).filter(([name]) => !describesCaller(name));
	return { ...Object.fromEntries(kept), [TAGS_VARIABLE]: UNOWNED };
}
