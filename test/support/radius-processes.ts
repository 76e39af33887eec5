// Real radius and NATS processes on loopback. Benchmarks use these too, so the caller does the stopping.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { daemonArgs } from "../../pi/package-root.ts";
import type { ServeOptions } from "../../radius/server/serve.ts";

export const API_KEY = "a-radius-key-for-loopback-only";

export const findServer = (name: string): string | undefined =>
	[...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"]
		.map((dir) => join(dir, name))
		.find((path) => existsSync(path));

export const NATS_SERVER = findServer("nats-server");

export type Launched = { url: string; pid: number; output(): string; stop(signal?: NodeJS.Signals): Promise<unknown> };

/** Resolves once the output matches `ready`, whose first group is the address. */
export function launch(program: string, args: string[], env: NodeJS.ProcessEnv, ready: RegExp): Promise<Launched> {
	const child = spawn(program, args, { env, stdio: ["ignore", "pipe", "pipe"] });
	const exited = new Promise((resolve) => child.once("close", resolve));
	const stop = (signal: NodeJS.Signals = "SIGKILL") => {
		child.kill(signal);
		return exited;
	};
	let output = "";
	return new Promise((resolve, reject) => {
		let url: string | undefined;
		const read = (text: string) => {
			output += text;
			url ??= output.match(ready)?.[1];
			if (url) resolve({ url, pid: child.pid ?? 0, output: () => output, stop });
		};
		child.stdout.setEncoding("utf8").on("data", read);
		child.stderr.setEncoding("utf8").on("data", read);
		child.once("error", reject).once("close", () => reject(new Error(`${program} ended early:\n${output}`)));
	});
}

export function launchRadius(
	options: Omit<ServeOptions, "env">,
	env: NodeJS.ProcessEnv = { PI_RADIUS_API_KEY: API_KEY },
) {
	const args = daemonArgs("radius", JSON.stringify({ listen: "127.0.0.1:0", ...options }));
	return launch(
		process.execPath,
		args,
		{ NODE_OPTIONS: process.env.SCRATCH_NODE_OPTIONS, ...env },
		/radius listening on (\S+)\n/,
	);
}

export async function launchNats(port = -1, ...args: string[]): Promise<Launched> {
	if (!NATS_SERVER) throw new Error("nats-server is not installed.");
	const ready = /client connections on (\S+)\n[\s\S]*Server is ready/;
	const nats = await launch(NATS_SERVER, ["-a", "127.0.0.1", "-p", String(port), ...args], {}, ready);
	return { ...nats, url: `nats://${nats.url}` };
}
