import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { getAgentDir, loadProjectContextFiles } from "@earendil-works/pi-coding-agent";
import { type PiRecord, readOutput } from "../../pi/output.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { roleArguments } from "../../pi/roles/role.ts";
import { DELEGATION_TOOLS } from "../../pi/roles/tools.ts";
import { CONTRACT_FLAG } from "./contract.ts";
import type { Child, Crew } from "./crew.ts";
import type { ChildSpec, RunTask } from "./runner.ts";

const CHILD_EXTENSION = join(PACKAGE_ROOT, "extension/subagent/child.ts");

/** A started Pi that waits on its stdin for a packet. */
type Waiting = { child: Child; instructions: string; discard(): void };

/** Runs tasks in processes on this machine. */
export class LocalRunner {
	readonly crew: Crew;
	readonly #apiOf: (model: string) => string | undefined;
	#early: (Waiting & { spec: ChildSpec }) | undefined;

	constructor(crew: Crew, apiOf: (model: string) => string | undefined) {
		this.crew = crew;
		this.#apiOf = apiOf;
	}

	/** Starts the child for a task that is likely to come. Only a task with exactly this spec gets it. */
	expect(spec: ChildSpec): void {
		this.#early?.discard();
		this.#early = { ...this.#start(spec), spec };
	}

	async *run(...[spec, packet, signal]: Parameters<RunTask>): ReturnType<RunTask> {
		signal.throwIfAborted();
		let waiting = this.#takeEarly(spec) ?? this.#start(spec);
		const stop = () => waiting.child.end();
		signal.addEventListener("abort", stop);
		try {
			const text = await packet;
			// An earlier task may have changed AGENTS.md since this child read it.
			if (projectInstructions(spec.cwd) !== waiting.instructions) {
				waiting.discard();
				waiting = this.#start(spec);
			}
			yield* converse(waiting.child, text);
		} finally {
			signal.removeEventListener("abort", stop);
			waiting.discard();
		}
	}

	/** Call it when no task is running. */
	async close(): Promise<void> {
		this.#early?.discard();
		await this.crew.disband();
	}

	#takeEarly(spec: ChildSpec): Waiting | undefined {
		const early = this.#early;
		if (!isDeepStrictEqual(early?.spec, spec)) return undefined;
		this.#early = undefined;
		return early;
	}

	#start(spec: ChildSpec): Waiting {
		const directory = mkdtempSync(join(this.crew.directory, "task-"));
		const instructions = projectInstructions(spec.cwd);
		const child = this.crew.start(argumentsFor(spec, directory), spec.cwd, this.#apiOf(spec.model));
		function discard(): void {
			child.end();
			child.process.stdout.resume();
			rmSync(directory, { recursive: true, force: true });
		}
		return { child, instructions, discard };
	}
}

async function* converse(child: Child, packet: string): AsyncGenerator<PiRecord> {
	child.process.stdin.end(packet);
	for await (const output of readOutput(child.process.stdout.iterator({ destroyOnReturn: false }))) {
		if (output.kind === "too_long" && output.start.startsWith('{"type":"message_end"')) {
			throw new Error("The child sent a message larger than the limit of 64 MiB.");
		}
		if (output.kind !== "record") continue;
		yield output.record;
		if (output.record.type === "agent_settled") return child.end({ hasAnswered: true });
	}
	throw new Error(`The child ${await child.ended}`);
}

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
