import { spawn } from "node:child_process";
import { addAbortListener } from "node:events";
import type { Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { type ErrorCode, FleetError, hasCode } from "../../protocol/errors.ts";
import { KIB } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { describeExit } from "../../system/sandbox/bubblewrap.ts";
import { type Launched, launchConfined, sandboxedRootsOf } from "./confined/launch.ts";
import { withoutSandboxed } from "./confined/programs.ts";

export type Chunks = AsyncIterable<Uint8Array>;

export type RunOptions = {
	input?: Uint8Array | string | Chunks;
	/** Exit codes, besides 0, that are answers. */
	allow?: number[];
	failure?: ErrorCode;
	onWarning?: (stderr: string) => void;
	/** An empty scratch folder that the command writes files in. A confined git sees it only if it is named here. */
	output?: string;
};

const MAX_STDERR_LENGTH = 8 * KIB;
const MAX_RECORDS = 2_000_000;

/** Other GIT_ variables describe the repository that our caller happened to be started in. */
const INHERITED = /^(?!GIT_)|^GIT_(?:EXEC_PATH|CONFIG_(?:GLOBAL|SYSTEM|NOSYSTEM))$/;

/** git adds no such path to an index, but lists one that was forged there. A tab comes before the path. */
const LEADS_UPWARDS = /(?:^|[\t/])\.\.(?:\/|$)/;

/** These may run a filter or a signing program, and what they print becomes an argument of the next command. */
const PRINTS_IDS = ["write-tree", "commit-tree", "hash-object"];

const DEFAULTS = { LC_ALL: "C", GIT_OPTIONAL_LOCKS: "0", GIT_FLUSH: "0" };

const ALWAYS = [
	"core.hooksPath=/dev/null",
	"core.fsmonitor=false",
	"core.splitIndex=false",
	"safe.bareRepository=explicit",
].flatMap((setting) => ["-c", setting]);

/**
 * Runs git in one place, with one environment, until one signal aborts. Hooks never run.
 * A command that touches a sandboxed workspace runs inside bubblewrap, or not at all.
 */
export class Git {
	readonly cwd: string;
	readonly #env: NodeJS.ProcessEnv;
	readonly #overrides: NodeJS.ProcessEnv;
	readonly signal: AbortSignal;

	constructor(cwd: string, signal: AbortSignal, env: NodeJS.ProcessEnv = {}, overrides: NodeJS.ProcessEnv = {}) {
		this.cwd = cwd;
		this.signal = signal;
		this.#env = env;
		this.#overrides = overrides;
	}

	with(env: NodeJS.ProcessEnv): Git {
		return new Git(this.cwd, this.signal, { ...this.#env, ...env }, this.#overrides);
	}

	withSettings(settings: (readonly [key: string, value: string])[]): Git {
		const variables = settings.flatMap(([key, value], at) => [
			[`GIT_CONFIG_KEY_${at}`, key],
			[`GIT_CONFIG_VALUE_${at}`, value],
		]);
		const overrides = { GIT_CONFIG_COUNT: `${settings.length}`, ...Object.fromEntries(variables) };
		return new Git(this.cwd, this.signal, this.#env, overrides);
	}

	inWorkTree(root: string): Git {
		return new Git(root, this.signal, { ...this.#env, GIT_WORK_TREE: root }, this.#overrides);
	}

	/** For a step that would do harm if it stopped half-way. */
	uninterruptible(): Git {
		return new Git(this.cwd, new AbortController().signal, this.#env, this.#overrides);
	}

	/** Yields git's output. However the iteration ends, git has exited by then. */
	async *stream(args: string[], options: RunOptions = {}): AsyncGenerator<Buffer> {
		const { input = "", allow = [], failure = "git_failed", onWarning } = options;
		this.signal.throwIfAborted();
		const all = [...ALWAYS, ...args];
		const isConfined = this.#isConfined;
		const { child, exchange } = isConfined ? await this.#launchConfined(all, options) : this.#launch(all);
		const interrupted = Promise.withResolvers<void>();
		let cause: unknown;
		const interrupt = (reason: unknown) => {
			cause ??= reason;
			child.kill();
			interrupted.resolve();
		};
		child.on("error", (error) =>
			interrupt(hasCode(error, "ENOENT") ? new FleetError("git_missing", "git was not found.") : error),
		);
		const closed = new Promise<number | null>((resolve) => child.on("close", resolve));
		const listener = addAbortListener(this.signal, () => interrupt(this.signal.reason));
		let stderr = "";
		child.stderr.setEncoding("utf8").on("data", (text: string) => {
			stderr = (stderr + text).slice(-MAX_STDERR_LENGTH);
		});
		const fed = feed(child.stdin, input).catch(interrupt);
		try {
			yield* child.stdout;
			const code = await closed;
			if (code === 0) await Promise.race([fed, interrupted.promise]);
			if (cause) throw cause;
			if (code === 1 && stderr.startsWith("bwrap: ") && isConfined)
				throw new FleetError("sandbox_unavailable", `git could not be confined: ${oneLine(stderr, KIB)}`);
			const ending = `it ended with ${child.signalCode ?? (isConfined ? describeExit(code) : `code ${code}`)}.`;
			if (code !== 0 && !allow.some((allowed) => allowed === code))
				throw new FleetError(failure, `git ${args[0]} failed: ${oneLine(stderr, KIB) || ending}`);
			await exchange?.collect();
			if (stderr) onWarning?.(stderr);
		} finally {
			listener[Symbol.dispose]();
			child.kill();
			await closed;
			await exchange?.close();
		}
	}

	get #isConfined(): boolean {
		return sandboxedRootsOf(this.cwd, this.#env).length > 0;
	}

	#launch(args: string[]): Launched {
		const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name)));
		const env: NodeJS.ProcessEnv = { ...inherited, ...DEFAULTS, ...this.#env, ...this.#overrides };
		env.PATH = withoutSandboxed(env.PATH);
		return { child: spawn("git", args, { cwd: this.cwd, env }) };
	}

	#launchConfined(args: string[], { output }: RunOptions): Promise<Launched> {
		const machine = new Git("/", this.signal, { GIT_DIR: "/dev/null" });
		const machineSettings = () => machine.records(["config", "--list", "-z"]);
		const env = { ...DEFAULTS, ...this.#env };
		return launchConfined({ cwd: this.cwd, env, args, output, overrides: this.#overrides, machineSettings });
	}

	/** Short output, without its last line feed. */
	async text(args: string[], options?: RunOptions): Promise<string> {
		const output = Buffer.concat(await Array.fromAsync(this.stream(args, options)));
		const text = output.toString().replace(/\n$/, "");
		if (PRINTS_IDS.includes(args[0] ?? "") && this.#isConfined && /[^0-9a-f\n]/.test(text))
			throw new FleetError("git_failed", `git ${args[0]} printed something other than an id in ${oneLine(this.cwd)}.`);
		return text;
	}

	async lines(args: string[], options?: RunOptions): Promise<string[]> {
		return (await this.text(args, options)).split("\n").filter(Boolean);
	}

	/** Visits the output of a `-z` command, as raw strings (see paths.ts). */
	async eachRecord(args: string[], options: RunOptions, visit: (record: string) => void): Promise<void> {
		let count = 0;
		let rest = "";
		const listsUntrustedPaths = args[0] === "ls-files" && this.#isConfined;
		for await (const chunk of this.stream(args, options)) {
			const records = (rest + chunk.toString("latin1")).split("\0");
			rest = records.pop() ?? "";
			count += records.length;
			if (count > MAX_RECORDS)
				throw new FleetError("workspace_too_large", `The workspace has more than ${MAX_RECORDS} files.`);
			if (listsUntrustedPaths && records.some((record) => LEADS_UPWARDS.test(record)))
				throw new FleetError("git_failed", `The index in ${oneLine(this.cwd)} names a path outside its checkout.`);
			for (const record of records) visit(record);
			// A pipe that is always full would otherwise be read many times over in one turn of the event loop.
			await setImmediate();
		}
	}

	async records(args: string[], options: RunOptions = {}): Promise<string[]> {
		const records: string[] = [];
		await this.eachRecord(args, options, (record) => records.push(record));
		return records;
	}
}

async function feed(stdin: Writable, input: Uint8Array | string | Chunks): Promise<void> {
	// When git stops reading, its exit code says why.
	stdin.on("error", () => {});
	if (typeof input === "string" || input instanceof Uint8Array) return void stdin.end(input);
	for await (const chunk of input) {
		if (await new Promise((written) => stdin.write(chunk, written))) return;
	}
	stdin.end();
}

/** As Promise.all, but a failure waits for the others, so that none is still writing during the clean-up. */
export async function together<const T extends readonly unknown[]>(steps: T) {
	await Promise.allSettled(steps);
	return Promise.all(steps);
}

/** Returns this machine's git version, or refuses. Transfers need 2.32, for GIT_CONFIG_GLOBAL. */
export async function checkGit(signal: AbortSignal, minimum = "2.32"): Promise<string> {
	const version = (await new Git("/", signal).text(["version"])).replace("git version ", "");
	if (version.localeCompare(minimum, "en", { numeric: true }) < 0)
		throw new FleetError("git_too_old", `This needs git ${minimum} or later, and found ${version}.`);
	return version;
}
