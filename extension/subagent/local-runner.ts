import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getAgentDir, loadProjectContextFiles } from "@earendil-works/pi-coding-agent";
import { readOutput } from "../../pi/output.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { roleArguments } from "../../pi/roles/role.ts";
import { DELEGATION_TOOLS } from "../../pi/roles/tools.ts";
import { CONTRACT_FLAG } from "./contract.ts";
import type { Crew } from "./crew.ts";
import type { ChildSpec, RunTask } from "./runner.ts";

const CHILD_EXTENSION = join(PACKAGE_ROOT, "extension/subagent/child.ts");

/** Runs tasks in processes of `crew`. A child starts at once, and waits on its stdin for the packet. */
export const localRunner = (crew: Crew, apiOf: (model: string) => string | undefined): RunTask =>
	async function* (spec, packet, signal) {
		signal.throwIfAborted();
		const directory = mkdtempSync(join(crew.directory, "task-"));
		const args = argumentsFor(spec, directory);
		const instructions = projectInstructions(spec.cwd);
		let child = crew.start(args, spec.cwd, apiOf(spec.model));
		const stop = () => child.end();
		signal.addEventListener("abort", stop);
		try {
			const text = await packet;
			// An earlier task may have changed AGENTS.md since this child read it.
			if (projectInstructions(spec.cwd) !== instructions) {
				child.end();
				child = crew.start(args, spec.cwd, apiOf(spec.model));
			}
			child.process.stdin.end(text);
			for await (const output of readOutput(child.process.stdout.iterator({ destroyOnReturn: false }))) {
				if (output.kind === "too_long" && output.start.startsWith('{"type":"message_end"')) {
					throw new Error("The child sent a message larger than the limit of 64 MiB.");
				}
				if (output.kind !== "record") continue;
				yield output.record;
				if (output.record.type === "agent_settled") return child.end({ hasAnswered: true });
			}
			throw new Error(`The child ${await child.ended}`);
		} finally {
			signal.removeEventListener("abort", stop);
			child.end();
			child.process.stdout.resume();
			rmSync(directory, { recursive: true, force: true });
		}
	};

const projectInstructions = (cwd: string): string =>
	JSON.stringify(loadProjectContextFiles({ cwd, agentDir: getAgentDir() }));

function argumentsFor({ model, thinking, role, prompt, contract, localArguments }: ChildSpec, directory: string) {
	function saved(name: string, content: string): string {
		writeFileSync(join(directory, name), content, { mode: 0o600 });
		return join(directory, name);
	}
	return [
		...["--mode", "json", "-p", "--no-session", "--model", model, "--thinking", thinking],
		...roleArguments({ ...role, deniedTools: [...role.deniedTools, ...DELEGATION_TOOLS] }, saved("prompt.md", prompt)),
		...["-e", CHILD_EXTENSION, ...localArguments],
		...(contract ? [`--${CONTRACT_FLAG}`, saved("contract.json", JSON.stringify(contract))] : []),
	];
}
