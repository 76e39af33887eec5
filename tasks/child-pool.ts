import { randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { endChildPi } from "../pi/end-pi.ts";
import { DEPTH_VARIABLE, definedVariables, type Environment } from "../pi/environment.ts";
import { launchPi, ParkedPi, type PiChildProcess } from "../pi/launcher/launcher.ts";
import type { PiProgram } from "../pi/locate.ts";
import { agentDirOf } from "../pi/trust.ts";
import type { Confinement } from "../protocol/sandbox.ts";
import { forgetProcesses } from "../system/process-records.ts";
import { tagged } from "../system/process-tags.ts";
import { endProcesses } from "../system/process-tree.ts";
import { startWatchdog } from "./watchdog.ts";

const STDERR_TAIL = 2000;
/** How long a child that has answered may take to leave by itself, before it is asked to. */
const LEAVE_MS = 200;
/** How long a dead child's pipes may stay open. Only a process that escaped its tag can still hold them. */
const DRAIN_MS = 1000;

export type Child = {
	process: PiChildProcess;
	/** Resolves, once it is gone, with how it ended and the last of its stderr. */
	ended: Promise<string>;
	/** Ends it and its descendants, in the background. `ChildPool.settled` waits for that. */
	end(options?: { hasAnswered: boolean }): void;
};

/** The child processes of one burst of delegation, with their temporary files and their watchdog. */
export class ChildPool {
	/** Private to the user, and removed with the pool. */
	readonly directory: string;
	/** Whatever runs with this is watched by the watchdog. */
	readonly environment: Environment;
	readonly #pi: PiProgram;
	readonly #tag = randomUUID();
	readonly #stopWatchdog: () => void;
	readonly #spares: { tag: string; parked: ParkedPi | undefined }[] = [];
	readonly #endings = new Set<Promise<void>>();

	constructor(pi: PiProgram, env = process.env, directory = mkdtempSync(join(tmpdir(), "pi-fleet-subagents-"))) {
		this.directory = directory;
		this.environment = tagged(definedVariables(env), this.#tag);
		this.#pi = pi;
		this.#stopWatchdog = startWatchdog(pi, this.#tag, this.directory);
	}

	/** Parks processes until there are `count`. */
	warm(count: number, api: string | undefined): void {
		while (this.#spares.length < count) this.#spares.push(this.#park(api));
	}

	/** `api` is the model's. Even without a spare, parking loads its client while the child waits for its task. */
	start(
		args: string[],
		cwd: string,
		api: string | undefined,
		variables: Environment = {},
		confinement?: Confinement,
	): Child {
		const { tag, parked } = confinement
			? { tag: randomUUID(), parked: undefined }
			: (this.#spares.shift() ?? this.#park(api));
		const child = launchPi({ pi: this.#pi, args, cwd, env: this.#environment(tag, variables), confinement }, parked);
		let stderr = "";
		const ended = new Promise<string>((resolve) => {
			child.on("error", (error) => resolve(`could not start: ${error.message}`));
			child.on("close", (code, signal) => {
				const how = signal ? `was killed by ${signal}` : `exited with code ${code}`;
				resolve(`${how} before it answered. ${stderr}`.trim());
			});
		});
		child.stderr.setEncoding("utf8").on("data", (text) => {
			stderr = (stderr + text).slice(-STDERR_TAIL);
		});
		// `ended` says why a child stopped reading.
		child.stdin.on("error", () => {});

		let ending: Promise<void> | undefined;
		const end = ({ hasAnswered } = { hasAnswered: false }) => {
			ending ??= (async () => {
				if (hasAnswered) await Promise.race([ended, sleep(LEAVE_MS)]);
				await endChildPi(tag, agentDirOf(this.environment));
				child.kill("SIGKILL");
				await Promise.race([ended, sleep(DRAIN_MS, undefined, { ref: false })]);
				for (const stream of child.stdio) stream?.destroy();
			})();
			this.#endings.add(ending);
		};
		child.on("exit", () => end());
		return { process: child, ended, end };
	}

	/** Resolves when every child that has been told to end is gone. */
	async settled(): Promise<void> {
		await Promise.all(this.#endings);
	}

	/** Call it when no task is running. `hasStrays` says that something besides children ran with `environment`. */
	async close({ hasStrays } = { hasStrays: false }): Promise<void> {
		for (const { parked } of this.#spares.splice(0)) parked?.release();
		await this.settled();
		if (hasStrays) await endProcesses(this.#tag);
		forgetProcesses(this.#tag);
		await rm(this.directory, { recursive: true, force: true, maxRetries: 3 }).finally(this.#stopWatchdog);
	}

	#park(api: string | undefined) {
		const tag = randomUUID();
		return { tag, parked: ParkedPi.park(this.#pi, this.#environment(tag), api) };
	}

	#environment(tag: string, variables: Environment = {}): Environment {
		return { ...tagged({ ...this.environment, ...variables }, tag), [DEPTH_VARIABLE]: "1" };
	}
}
