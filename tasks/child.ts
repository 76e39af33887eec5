import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { readOutput } from "../pi/output.ts";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { roleArguments } from "../pi/roles/role.ts";
import { DELEGATION_TOOLS } from "../pi/roles/tools.ts";
import { ChildEvent, type ChildSettings } from "../protocol/api/tasks.ts";
import { FleetError } from "../protocol/errors.ts";
import type { Child } from "./child-pool.ts";
import { CONTRACT_FLAG } from "./contract-flag.ts";

const CHILD_EXTENSION = join(PACKAGE_ROOT, "extension/subagent/child.ts");

/** Pi's arguments for a child. The files that they name are written to `directory`. */
export function argumentsFor(settings: ChildSettings, directory: string): string[] {
	const { model, thinking, role, prompt, contract, extensions } = settings;
	function saved(name: string, content: string): string {
		writeFileSync(join(directory, name), content, { mode: 0o600 });
		return join(directory, name);
	}
	const deniedTools = [...role.deniedTools, ...DELEGATION_TOOLS];
	return [
		...["--mode", "json", "-p", "--no-session", "--model", model, "--thinking", thinking],
		...roleArguments({ tools: role.tools, deniedTools, systemPrompt: role.systemPrompt }, saved("prompt.md", prompt)),
		...[CHILD_EXTENSION, ...extensions].flatMap((file) => ["-e", file]),
		...(contract ? [`--${CONTRACT_FLAG}`, saved("contract.json", contract)] : []),
	];
}

const failure = (message: string) => new FleetError("internal", message, { remedy: "" });

/** Gives a child its packet and follows it to `agent_settled`. If it ends before that, this throws the cause. */
export async function* runChild(child: Child, packet: string): AsyncGenerator<ChildEvent> {
	child.process.stdin.end(packet);
	for await (const output of readOutput(child.process.stdout.iterator({ destroyOnReturn: false }))) {
		if (output.kind === "too_long" && output.start.startsWith('{"type":"message_end"')) {
			throw failure("The child sent a message larger than the limit of 64 MiB.");
		}
		const event = output.kind === "record" && ChildEvent.safeParse(output.record).data;
		if (!event) continue;
		yield event;
		if (event.type === "agent_settled") return child.end({ hasAnswered: true });
	}
	throw failure(`The child ${await child.ended}`);
}
