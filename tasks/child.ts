import type { EventEmitter } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { readOutput } from "../pi/output.ts";
import { packageFile } from "../pi/package-copy.ts";
import { roleArguments } from "../pi/roles/role.ts";
import { DELEGATION_TOOLS } from "../pi/roles/tools.ts";
import { ChildEvent, type ChildSettings } from "../protocol/api/tasks.ts";
import { FleetError } from "../protocol/errors.ts";
import { type Answer, PiResponse } from "../protocol/instance.ts";
import { CHECK_FLAG } from "./check-flag.ts";
import type { Child } from "./child-pool.ts";
import { CONTRACT_FLAG } from "./contract-flag.ts";
import { SPEND_FLAG } from "./spend-flag.ts";

const CHILD_EXTENSION = "extension/subagent/child.ts";
const CHECK_EXTENSION = "dist/check-extension.js";

/** Pi's arguments for a child. The files that they name are written to `directory`. */
export function argumentsFor(settings: ChildSettings, directory: string): string[] {
	const { model, thinking, role, prompt, contract, check, extensions, mayAsk, asksToSpend, conversation } = settings;
	function saved(name: string, content: string): string {
		writeFileSync(join(directory, name), content, { mode: 0o600 });
		return join(directory, name);
	}
	const header = {
		type: "session",
		version: 3,
		id: crypto.randomUUID(),
		timestamp: new Date().toISOString(),
		cwd: directory,
	};
	// A fork runs in Pi's own directory, whatever its header names.
	const session = conversation
		? [
				"--fork",
				saved("parent.jsonl", `${[JSON.stringify(header), ...conversation].join("\n")}\n`),
				"--session-dir",
				directory,
			]
		: ["--no-session"];
	const deniedTools = [...role.deniedTools, ...DELEGATION_TOOLS];
	return [
		// Only in RPC mode does Pi let an extension open a dialog.
		...(mayAsk ? ["--mode", "rpc"] : ["--mode", "json", "-p"]),
		...session,
		...["--model", model, "--thinking", thinking],
		...roleArguments({ tools: role.tools, deniedTools, systemPrompt: role.systemPrompt }, saved("prompt.md", prompt)),
		...[packageFile(CHILD_EXTENSION), ...extensions].flatMap((file) => ["-e", file]),
		...(mayAsk && asksToSpend ? [`--${SPEND_FLAG}`] : []),
		...(contract ? [`--${CONTRACT_FLAG}`, saved("contract.json", contract)] : []),
		...(check
			? ["-e", packageFile(CHECK_EXTENSION), `--${CHECK_FLAG}`, saved("check.json", JSON.stringify(check))]
			: []),
	];
}

const failure = (message: string) => new FleetError("internal", message, { remedy: "" });

/** Carries the answers to questions to the children that are running. A child ignores an id that is not its own. */
export type Answers = EventEmitter<{ answer: [questionId: string, answer: Answer] }>;

/**
 * Runs a child on its packet and follows it to `agent_settled`. If it ends before that, this throws the cause.
 * `start` may be called twice, and has to end the first child when it is.
 */
export async function* runChild(
	settings: ChildSettings,
	start: (settings: ChildSettings) => Child,
	packet: string,
	answers: Answers,
): AsyncGenerator<ChildEvent> {
	const child = start(settings);
	const { stdin, stdout } = child.process;
	const send = (command: object) => void stdin.write(`${JSON.stringify(command)}\n`);
	const answer = (id: string, fields: Answer) => send({ ...fields, type: "extension_ui_response", id });
	let readsInput = false;
	if (settings.mayAsk) {
		answers.on("answer", answer);
		// The response to the first command shows that Pi has started.
		send({ type: "get_state" });
		send({ type: "prompt", message: packet });
	} else stdin.end(packet);

	try {
		for await (const output of readOutput(stdout.iterator({ destroyOnReturn: false }))) {
			if (output.kind === "too_long" && output.start.startsWith('{"type":"message_end"')) {
				throw failure("The child sent a message larger than the limit of 64 MiB.");
			}
			if (output.kind !== "record") continue;
			const response = output.record.type === "response" && PiResponse.safeParse(output.record).data;
			if (response) requireRun(response);
			readsInput ||= Boolean(response);
			const event = ChildEvent.safeParse(output.record).data;
			if (!event) continue;
			if (event.type === "extension_ui_request" && !readsInput) break;
			yield event;
			if (event.type !== "agent_settled") continue;
			stdin.end();
			return child.end({ hasAnswered: true });
		}
	} finally {
		answers.off("answer", answer);
	}
	// Pi cannot take an answer while it starts, and exits if it is asked for one. With no UI, the extension carries on.
	if (settings.mayAsk && !readsInput) return yield* runChild({ ...settings, mayAsk: false }, start, packet, answers);
	throw failure(`The child ${await child.ended}`);
}

/** A Pi in RPC mode stays alive when its prompt starts no run. */
function requireRun({ command, success, error, data }: PiResponse): void {
	if (command !== "prompt") return;
	if (!success) throw failure(`The child refused its task: ${error}`);
	if (Object(data).disposition === "handled") throw failure("An extension took the child's task, so no model saw it.");
}
