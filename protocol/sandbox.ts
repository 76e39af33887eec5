import * as z from "zod";

const Variables = z.record(z.string(), z.string());
const Names = z.array(z.string().max(4096)).max(256);

/** What a repository allows its sandboxes beyond the default. A path may start with `~/`. */
export const Allowed = z.object({ hosts: Names, read: Names, write: Names, variables: Names });
export type Allowed = z.infer<typeof Allowed>;

/** Log-ins that a Pi with these arguments renews outside the sandbox, and that are copied from `agentDir` into `file`. */
export const Logins = z.object({
	pi: z.object({ path: z.string(), version: z.string() }),
	args: z.array(z.string()),
	fallbackModel: z.string().optional(),
	agentDir: z.string(),
	file: z.string(),
	providers: z.array(z.string()),
});
export type Logins = z.infer<typeof Logins>;

/** All that a sandboxed command can reach. Paths are absolute, and appear inside under their own names. */
export const Confinement = z.object({
	/** The command that starts a sandbox, and the variables that it runs with outside. */
	runner: z.object({ command: z.array(z.string()), env: Variables }),
	read: z.array(z.string()),
	write: z.array(z.string()),
	/** Folders that appear empty, but for what `read`, `write` and `replace` name in them. */
	hide: z.array(z.string()),
	/** For each path inside, the file outside that it shows. */
	replace: Variables,
	/** The folder that holds the sandbox's home and temporary files. */
	privateFolder: z.string(),
	hosts: z.array(z.string()),
	/** Patterns for the names of the variables that a command keeps. */
	variables: z.array(z.string()),
	/** Variables that it gets besides. */
	set: Variables,
	logins: Logins.optional(),
});
export type Confinement = z.infer<typeof Confinement>;

/** How a sandboxed instance runs: `pi` is for its Pi, which alone holds the keys of `providers`. */
export const SandboxPlan = z.object({
	pi: Confinement,
	commands: Confinement,
	providers: z.array(z.string()),
	/** The one folder where Pi can write sessions. */
	sessions: z.string(),
});
export type SandboxPlan = z.infer<typeof SandboxPlan>;
