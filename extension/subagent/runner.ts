import type { PiRecord } from "../../pi/output.ts";
import type { OutputContract, Role } from "../../pi/roles/role.ts";

/** All that decides which Pi a task runs in. */
export type ChildSpec = {
	cwd: string;
	model: string;
	thinking: string;
	role: Pick<Role, "tools" | "deniedTools" | "systemPrompt">;
	/** The text of the system prompt's three layers. */
	prompt: string;
	contract: OutputContract | undefined;
	/** Trust and extension flags, which hold only on this machine. */
	localArguments: string[];
};

/**
 * Runs one task in a fresh Pi and streams its events.
 *
 * Contract:
 * - It may get ready at once, but asks the model nothing until `packet` resolves, and gives up if that rejects.
 * - It ends after `agent_settled`. If the child ends without that, it throws the cause.
 * - However it ends, the child and all that it started are ended too. Aborting `signal` makes it end.
 */
export type RunTask = (spec: ChildSpec, packet: Promise<string>, signal: AbortSignal) => AsyncIterable<PiRecord>;
