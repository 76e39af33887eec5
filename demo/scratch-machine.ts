import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { FleetClient } from "../client/index.ts";
import type { Environment } from "../pi/environment.ts";
import type { Config } from "../state/config.ts";
import { FLEET_BIN, type ScratchHome } from "./scratch-home.ts";

export const supervisorPidOf = (stateDir: string): number =>
	Number.parseInt(readdirSync(join(stateDir, "supervisor.lock"))[0] ?? "", 10);

/** A throw-away machine for the demo and the benchmarks: a home, with the command and the SDK pointed at it. */
export class ScratchMachine {
	readonly scratch: ScratchHome;
	readonly client: FleetClient;

	constructor(scratch: ScratchHome, config: Partial<Config> = {}) {
		this.scratch = scratch;
		this.client = new FleetClient({ env: scratch.env });
		this.configure(config);
	}

	get supervisorPid(): number {
		return supervisorPidOf(this.scratch.stateDir);
	}

	configure(config: Partial<Config>): void {
		mkdirSync(this.scratch.stateDir, { recursive: true });
		writeFileSync(join(this.scratch.stateDir, "config.json"), JSON.stringify(config));
	}

	/** Runs `pi-fleet` in the project. Rejects if it fails. */
	run(args: string[], { input = "", env = {} }: { input?: string; env?: Environment } = {}) {
		const options = { cwd: this.scratch.project, env: { ...this.scratch.env, ...env }, maxBuffer: 2 ** 28 };
		const running = promisify(execFile)(process.execPath, [FLEET_BIN, ...args], options);
		running.child.stdin?.on("error", () => {}).end(input);
		return running;
	}

	async destroy(): Promise<void> {
		await this.client.shutdown({ stopInstances: true });
		rmSync(this.scratch.home, { recursive: true, force: true, maxRetries: 3 });
	}
}
