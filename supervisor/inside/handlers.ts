import { resolve } from "node:path";
import { type InsideApi, requireOpenPorts } from "../../protocol/api/inside.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { oneLine } from "../../protocol/text.ts";
import { readTree } from "../../system/file-tree/read.ts";
import { writeTree } from "../../system/file-tree/write.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import type { Context } from "../handlers/context.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { environmentFor, instanceVariables, requireDirectory } from "../instance/plan-launch.ts";
import { confinementOf } from "../instance/plan-sandbox.ts";
import { type CommandPlace, runInside } from "./command.ts";
import { connectPort } from "./port.ts";
import { runShell } from "./terminal.ts";

/** None of these reaches the instance's agent, so they work at any status and wake nothing. */
export function insideHandlers({ fleet, client }: Context): Handlers<InsideApi> {
	function find(address: string): ManagedInstance {
		const instance = fleet.registry.find(address);
		// A Pi in a terminal has taken only the conversation.
		if (!instance.isOpenInTerminal) instance.requireHere();
		try {
			requireDirectory(instance.conversation.cwd);
		} catch (error) {
			const remedy = "Put the directory back, or give the instance another with `pi-fleet resume --cwd DIR`.";
			throw new FleetError("cwd_missing", FleetError.from(error).message, { remedy });
		}
		return instance;
	}

	/** Outside its workspace, a sandbox's paths are not this machine's. */
	function baseFor(address: string, path: string): string {
		const { name, record, conversation } = find(address);
		if (!record.sandbox || sandboxedRootOf(resolve(conversation.cwd, path)) === record.workspace?.root)
			return conversation.cwd;
		throw new FleetError("sandboxed", oneLine(`${path} is outside the workspace of ${name}, which is sandboxed.`), {
			remedy: "Copy it to or from the workspace with `pi-fleet exec INSTANCE -- cp`.",
		});
	}

	/** The variables are those that its Pi has, or would get if this client woke it. */
	async function placeOf(address: string): Promise<CommandPlace> {
		const { record, conversation, shellEnv, run } = find(address);
		const { cwd } = conversation;
		const env = await environmentFor(shellEnv ?? (run ? undefined : client.env), () => fleet.config);
		const confinement = await confinementOf(record, env, fleet.paths);
		return {
			instanceId: record.id,
			cwd,
			confinement,
			env: { ...instanceVariables(record, env, fleet.paths), PWD: cwd },
		};
	}

	return {
		findInside: ({ instance }) => fleet.describe(find(instance)),

		async *exec({ instance, command }, signal, input) {
			yield* runInside(command, await placeOf(instance), input, signal);
		},

		async *shell({ instance, ...terminal }, signal, input) {
			yield* runShell(terminal, await placeOf(instance), input, signal);
		},

		getFiles: ({ instance, path }, signal) => readTree(resolve(baseFor(instance, path), path), signal),

		async *putFiles({ instance, ...destination }, _signal, input) {
			yield await writeTree(input, { ...destination, base: baseFor(instance, destination.path) });
		},

		connectPort({ instance, port }, signal, input) {
			requireOpenPorts(find(instance).record);
			return connectPort(port, input, signal);
		},
	};
}
