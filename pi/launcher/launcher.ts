import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { type Duplex, PassThrough } from "node:stream";
import type { Confinement } from "../../protocol/sandbox.ts";
import { recordChild } from "../../system/process-records.ts";
import { TAGS_VARIABLE } from "../../system/process-tags.ts";
import { confine } from "../../system/sandbox/confine.ts";
import type { Environment } from "../environment.ts";
import { commandFor, type PiProgram } from "../locate.ts";
import { withLauncherVariables } from "../managed-install.ts";
import { packageFile } from "../package-copy.ts";

export type PiChildProcess = ChildProcessWithoutNullStreams;
export type PiLaunch = {
	pi: PiProgram;
	args: readonly string[];
	cwd: string;
	env: Environment;
	confinement?: Confinement;
};

const PARKED_SCRIPT = "pi/launcher/parked.mjs";

/** What the system, Node or Pi's modules read as they load, when a parked process cannot yet know its launch. */
const READ_AT_LOAD = [
	/^(NODE_|UV_|UNDICI_|OPENSSL_|SSL_CERT_|LD_|DYLD_|LC_|WSL|JITI_)/,
	/^(HOME|TMPDIR|LANG|LANGUAGE|TZ|OSTYPE|FORCE_COLOR|TF_BUILD|PI_PACKAGE_DIR|PI_CODING_AGENT_DIR|PI_TIMING)$/,
	/^(https?|no)_proxy$/i,
];

function stamp(path: string): string {
	const stats = statSync(path, { throwIfNoEntry: false });
	return `${stats?.ino}:${stats?.ctimeMs}`;
}

/**
 * Equal for two launches that one parked process could serve, tags aside. It changes when Pi changes on disk.
 * It costs two `stat` calls, and can be compared across processes.
 */
export function launchKey(pi: PiProgram, env: Environment): string {
	const variables = Object.entries(env).filter(([name]) => READ_AT_LOAD.some((pattern) => pattern.test(name)));
	return JSON.stringify([pi.path, pi.version, stamp(pi.path), stamp(dirname(pi.path)), variables.sort()]);
}

/** False for a binary or a wrapper, whose every start is cold. */
export const canPreload = ({ path }: PiProgram): boolean =>
	basename(path) === "cli.js" && existsSync(join(dirname(path), "index.js"));

/** A process that has loaded Pi's code and nothing of any project. It exits by itself when its owner does. */
export class ParkedPi {
	/** Resolves when loading is over, or the process is gone. A launch need not wait for it. */
	readonly ready: Promise<void>;
	readonly #process: PiChildProcess;
	readonly #channel: Duplex;
	readonly #key: string;
	readonly #tags: string | undefined;

	/**
	 * Returns undefined for a Pi that cannot be preloaded, such as a binary or a wrapper.
	 * `env` must already hold the launch's tags. `api` names a model API whose client is worth loading too.
	 */
	static park(pi: PiProgram, env: Environment, api?: string): ParkedPi | undefined {
		return canPreload(pi) ? new ParkedPi(pi, env, api) : undefined;
	}

	private constructor(pi: PiProgram, env: Environment, api = "") {
		this.#key = launchKey(pi, env);
		this.#tags = env[TAGS_VARIABLE];
		const stdio = Array<"pipe">(4).fill("pipe");
		this.#process = spawn(process.execPath, [packageFile(PARKED_SCRIPT), pi.path, api], { cwd: "/", env, stdio });
		// A parked process that fails merely stops fitting.
		this.#process.on("error", () => this.#channel.destroy());
		// Node gives no pipes at all when it is out of descriptors.
		this.#channel = (this.#process.stdio?.[3] as Duplex | undefined) ?? new PassThrough().destroy();
		this.#channel.on("error", () => {});
		this.ready = new Promise((resolve) => this.#channel.on("data", () => resolve()).on("close", resolve));
	}

	get pid(): number | undefined {
		return this.#process.pid;
	}

	/** False once it is used, released or dead, and when Pi has changed on disk. */
	fits(pi: PiProgram, env: Environment): boolean {
		return this.#channel.writable && env[TAGS_VARIABLE] === this.#tags && launchKey(pi, env) === this.#key;
	}

	/** Becomes the Pi that `launch` describes. Returns undefined, and lets the process go, when it does not fit. */
	become({ pi, args, cwd, env }: PiLaunch): PiChildProcess | undefined {
		if (!this.fits(pi, env) || !existsSync(`${cwd}/`)) {
			this.release();
			return undefined;
		}
		this.#channel.end(JSON.stringify({ args, cwd, env }));
		return this.#process;
	}

	/** Ends the process, unless it has become a Pi. */
	release(): void {
		if (!this.#channel.writable) return;
		this.#channel.destroy();
		// It holds nothing, and may be too busy loading to notice the channel.
		this.#process.kill("SIGKILL");
	}
}

/**
 * Starts Pi on stdio pipes: from `parked` if that fits, else cold, as always in a sandbox. Either way `parked` is used up.
 * As with `spawn`, failing to start is an "error" event. Do not wait for "spawn", which a parked process is past.
 */
export function launchPi(launch: PiLaunch, parked?: ParkedPi): PiChildProcess {
	const { pi, args, cwd, confinement } = launch;
	const env = withLauncherVariables(pi.path, launch.env);
	if (confinement) parked?.release();
	const [file, words] = commandFor(pi.path, args);
	const cold = confine({ file, args: words, cwd, env }, confinement);
	const child = parked?.become({ ...launch, env }) ?? spawn(cold.file, cold.args, { cwd: cold.cwd, env: cold.env });
	recordChild(child, env);
	return child;
}
