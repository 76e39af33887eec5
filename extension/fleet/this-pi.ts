// What the fleet needs to know about the Pi that a command was typed in.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { FleetClient, type SpawnOptions, type StartedInstance } from "../../client/fleet-client.ts";
import { INSTANCE_VARIABLE, TYPED_VARIABLE } from "../../pi/environment.ts";
import { PROMPT_FLAGS, parseFlags, toArgs } from "../../pi/flags.ts";
import { PACKAGE_COPY_VARIABLE, packageLink } from "../../pi/package-copy.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import type { TransferProgress, TransferRequest } from "../../protocol/api/transfer.ts";
import type { Instance } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { CONTROL_TOOL } from "../background/entries.ts";
import type { SlashInvocation } from "./invocation.ts";

/** Pi's flags that say what it loads. */
const LOADS = /^--(?:no-)?(?:extension|skill|prompt-template|context-file|mcp)s?$/;
const COPY = process.env[PACKAGE_COPY_VARIABLE];
const OUR_FILES = [".", "dist/guard-extension.js", "extension/terminal-session/index.ts", "extension/loan/index.ts"];
const OUR_OWN = [PACKAGE_ROOT, ...(COPY ? [packageLink(COPY)] : [])].flatMap((root) =>
	OUR_FILES.map((path) => join(root, path)),
);

/** Closing the client cancels what it has asked for, so `signal` does too. */
export async function withFleet<T>(
	{ ctx, signal }: SlashInvocation,
	use: (fleet: FleetClient) => Promise<T>,
): Promise<T> {
	signal.throwIfAborted();
	const { ui } = ctx;
	const fleet = new FleetClient({ env: { ...process.env, [TYPED_VARIABLE]: "1" } });
	const close = () => fleet.close();
	signal.addEventListener("abort", close);
	try {
		return await use(fleet);
	} finally {
		signal.removeEventListener("abort", close);
		close();
		ui.setStatus("fleet", undefined);
	}
}

/** Undefined in a plain Pi, even one that an instance started and that has inherited its variable. */
export async function thisInstance(fleet: FleetClient, ctx: ExtensionContext): Promise<Instance | undefined> {
	const id = process.env[INSTANCE_VARIABLE];
	const instance = id && ctx.mode === "rpc" ? await fleet.status(id) : undefined;
	const isUs = instance?.pid === process.pid || instance?.sessionId === ctx.sessionManager.getSessionId();
	return isUs ? instance : undefined;
}

export const showProgress =
	({ ui }: ExtensionContext) =>
	({ step, bytes, totalBytes }: TransferProgress): void =>
		ui.setStatus("fleet", oneLine(bytes && totalBytes ? `${step}: ${Math.round((100 * bytes) / totalBytes)}%` : step));

/** For an instance like this Pi, with no conversation. On a `machine` it gets a copy of the files. */
export function likeThisPi({ pi, ctx, piDecidedToTrust }: SlashInvocation, machine: string | undefined): SpawnOptions {
	const active = pi.getActiveTools();
	// Pi never activates a tool that the list leaves out.
	const tools = active.includes("subagent") ? [...new Set([...active, CONTROL_TOOL])] : active;
	const carried = parseFlags(process.argv.slice(2)).filter(
		({ name, value = "" }) =>
			PROMPT_FLAGS.includes(name) || (LOADS.test(name) && !(value && OUR_OWN.includes(resolve(value)))),
	);
	return {
		on: machine,
		worktree: machine !== undefined,
		cwd: ctx.cwd,
		model: ctx.model && `${ctx.model.provider}/${ctx.model.id}`,
		thinking: pi.getThinkingLevel(),
		args: [
			...toArgs(carried),
			...(tools.length > 0 ? ["--tools", tools.join(",")] : ["--no-tools"]),
			// With neither flag, Pi's saved decisions count.
			...(piDecidedToTrust ? ["--approve"] : ctx.isProjectTrusted() ? [] : ["--no-approve"]),
		],
		onProgress: showProgress(ctx),
	};
}

/** Starts an instance on the active branch. Pi's own file may not exist yet, or may end on another branch. */
export async function spawnFromThisPi(
	fleet: FleetClient,
	invocation: SlashInvocation,
	machine: string | undefined,
	taken: Pick<TransferRequest, "childCosts"> = {},
) {
	const { sessionManager } = invocation.ctx;
	const entries = [sessionManager.getHeader(), ...sessionManager.getBranch()];
	const directory = await mkdtemp(join(tmpdir(), "pi-fleet-session-"));
	try {
		const session = join(directory, "session.jsonl");
		await writeFile(
			session,
			entries.values().map((entry) => `${JSON.stringify(entry)}\n`),
			{ mode: 0o600 },
		);
		return await fleet.spawn({ ...likeThisPi(invocation, machine), ...taken, session });
	} finally {
		await rm(directory, { recursive: true, force: true });
	}
}

/** The address that a person would type. */
export const nameOf = ({ id, address, machine, label }: Instance): string =>
	oneLine(address === id ? label : `${machine}:${label}`);

/** `what` is such as "Cloned to". */
export function announce(what: string, started: StartedInstance): string {
	const name = nameOf(started);
	const word = /^[\w:.-]+$/.test(name) ? name : started.address;
	const lines = [`${what} ${name}, in ${started.cwd}. Reach it with \`pi-fleet attach ${word}\`.`, ...started.notes];
	return lines.map((line) => oneLine(line)).join("\n");
}
