import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { FLEET_BIN } from "../demo/scratch-home.ts";
import type { Environment } from "../pi/environment.ts";

export const hasProgram = (name: string): boolean => spawnSync("sh", ["-c", `command -v ${name}`]).status === 0;

/** A real terminal to run the views in: a private tmux server in `dir`, with `pi-fleet` on its PATH. */
export class Tmux {
	readonly #socket: string;
	readonly #env: Environment;

	constructor(dir: string, env: Environment) {
		mkdirSync(dir);
		writeFileSync(join(dir, "pi-fleet"), `#!/bin/sh\nexec "${process.execPath}" "${FLEET_BIN}" "$@"\n`, {
			mode: 0o755,
		});
		this.#socket = join(dir, "socket");
		this.#env = { ...env, PATH: [dir, env.PATH, process.env.PATH].join(delimiter) };
	}

	open(command: string[], columns: number, rows: number): void {
		const size = ["-x", `${columns}`, "-y", `${rows}`];
		this.run("-f", "/dev/null", "new-session", "-d", ...size, "-c", this.#env.HOME ?? "/", "env", ...command);
	}

	run(...args: string[]): string {
		return execFileSync("tmux", ["-u", "-S", this.#socket, ...args], { env: this.#env, encoding: "utf8" });
	}

	screen({ colours = false } = {}): string {
		return this.run("capture-pane", "-p", ...(colours ? ["-e", "-N"] : []));
	}

	describe(format: string): string {
		return this.run("display-message", "-p", format).trim();
	}

	type(text: string): void {
		this.run("send-keys", "-l", "--", text);
	}

	press(...keys: string[]): void {
		this.run("send-keys", ...keys);
	}

	resize(columns: number, rows: number): void {
		this.run("resize-window", "-x", `${columns}`, "-y", `${rows}`);
	}

	close(): void {
		this.run("kill-server");
	}
}
