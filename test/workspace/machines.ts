import { existsSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { ChangeResult, SyncPlan, WorkToLand } from "../../protocol/land.ts";
import { PullResult, RemovalBrief, WorkChanges, WorkSearchResult } from "../../protocol/pull.ts";
import { Holdings, Manifest, Workspace } from "../../protocol/workspace.ts";
import * as library from "../../workspace/index.ts";
import { markSandboxed } from "../../workspace/store/sandboxed.ts";
import { git, makeRepository, writeFiles } from "../support/git.ts";

export const signal = new AbortController().signal;

export const overWire = (schema, value) => schema.parse(JSON.parse(JSON.stringify(value)));
export const bytesOf = async (chunks) => Buffer.concat(await Array.fromAsync(chunks));
export const entriesOf = (...path) => (existsSync(join(...path)) ? readdirSync(join(...path)) : []);
export const failure = (code, text = "") => ({ code, message: expect.stringContaining(text) });

export async function* streamOf(...chunks) {
	yield* chunks;
}

/** Three stores and a home with no git settings. The test fails if it leaves temporary files in a store. */
export function startMachines(prefix = "fleet git: ") {
	const home = realpathSync(mkdtempSync(join(tmpdir(), prefix)));
	vi.stubEnv("HOME", home);
	vi.stubEnv("XDG_CONFIG_HOME", "");
	vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
	const [a, b, c] = ["a", "b", "c"].map((name) => join(home, `store-${name}`));
	onTestFinished(() => {
		vi.unstubAllEnvs();
		const leftovers = [a, b, c].flatMap((store) => entriesOf(store, "tmp"));
		rmSync(home, { recursive: true, force: true });
		expect(leftovers).toEqual([]);
	});
	const repository = (files = undefined, name = "project") => makeRepository(join(home, name), files);
	return { home, a, b, c, repository };
}

export async function prepare(from, to, cwd, options = {}) {
	const manifest = overWire(Manifest, await library.snapshot(from, cwd, { signal, ...options }));
	const held = overWire(Holdings, await library.holdings(to, manifest, options));
	const { chunks, estimatedBytes } = await library.pack(from, manifest.parcel, held, { signal, ...options });
	return { manifest, estimatedBytes, bytes: await bytesOf(chunks) };
}

export async function send(from, to, cwd, options = {}) {
	const prepared = await prepare(from, to, cwd, options);
	// Only a move keeps the line of work.
	const manifest = options.moving ? prepared.manifest : { ...prepared.manifest, line: undefined };
	const received = await library.receive(to, manifest, streamOf(prepared.bytes), {
		signal,
		inherits: options.inherits,
	});
	const workspace = overWire(Workspace, received);
	// With this variable, every test shows that honest work fares the same in a sandboxed workspace.
	if (options.sandboxed ?? process.env.SANDBOX_EVERY_WORKSPACE) await markSandboxed(workspace);
	const notes = Object.fromEntries(prepared.manifest.notes.map(({ kind, message }) => [kind, message]));
	return { ...prepared, workspace, root: workspace.root, notes };
}

/** A copy on the source's own machine. */
export const copyHere = (store, cwd, options = {}) =>
	send(store, store, cwd, { sameMachine: true, inherits: "source", ...options });

async function chunksFor(from, to, changes, into) {
	const held = overWire(Holdings, await library.originHoldings(to, changes, signal, into));
	return (await library.pack(from, changes.parcel, held, { signal })).chunks;
}

const readable = (result) => ({
	...result,
	paths: result.stat.files.map(({ path }) => path),
	notes: Object.fromEntries(result.notes.map(({ kind, message }) => [kind, message])),
});

export async function pull(from, to, workspace, { replyIsLost = false, ...choices } = {}) {
	const forBranch = Boolean(choices.branch);
	const changes = overWire(WorkChanges, await library.collectChanges(from, workspace, { signal, forBranch }));
	const chunks = await chunksFor(from, to, changes, choices.into);
	const result = overWire(PullResult, await library.applyChanges(to, changes, chunks, { signal, ...choices }));
	if (!replyIsLost) await library.markPulled(from, workspace, result.pulled, signal);
	return readable(result);
}

/** The variables of a user who has told git who they are. */
const userEnv = () => ({
	PATH: process.env.PATH,
	HOME: process.env.HOME,
	...{ GIT_AUTHOR_NAME: "Me", GIT_AUTHOR_EMAIL: "me@example.com" },
	...{ GIT_COMMITTER_NAME: "Me", GIT_COMMITTER_EMAIL: "me@example.com" },
});

export async function land(from, to, workspace, choices = {}) {
	const changes = overWire(WorkToLand, await library.collectWorkToLand(from, workspace, { signal, ...choices }));
	const options = { signal, task: "The task", trust: true, env: userEnv(), ...choices };
	const result = overWire(
		ChangeResult,
		await library.landChanges(to, changes, await chunksFor(from, to, changes), options),
	);
	await library.markPulled(from, workspace, result.pulled, signal);
	return readable(result);
}

export async function sync(from, to, workspace, choices = {}) {
	const changes = overWire(WorkChanges, await library.collectChanges(from, workspace, { signal }));
	const plan = overWire(SyncPlan, await library.planSync(to, changes, await chunksFor(from, to, changes), { signal }));
	const held = await library.syncHoldings(from, workspace, signal);
	const { chunks } = await library.pack(to, plan.parcel, held, { signal });
	return readable(
		overWire(ChangeResult, await library.applySync(from, workspace, plan, chunks, { signal, ...choices })),
	);
}

/** The paths of the instance's own work. */
export const workIn = async (store, workspace) =>
	(await library.diff(store, workspace, { signal })).stat.files.map(({ path }) => path);

export const undo = async (store, workspace, choices = {}) =>
	readable(await library.undoPull(store, workspace, { signal, ...choices }));

async function searchOrigin(from, to, workspace) {
	const { changes } = overWire(RemovalBrief, await library.briefRemoval(from, workspace, { signal }));
	if (!changes) return {};
	const found = await library.findWork(to, changes, await chunksFor(from, to, changes), { signal });
	return { files: changes.files, ...overWire(WorkSearchResult, found) };
}

/** What `rm` would refuse with, or undefined. */
export async function refusal(from, to, workspace) {
	const proof = await searchOrigin(from, to, workspace);
	return library.checkRemoval(from, workspace, { signal, label: "w", proof }).catch((error) => {
		if (error.code !== "unpulled_work") throw error;
		return error.message;
	});
}

export async function remove(from, to, workspace, { force = false } = {}) {
	const proof = force ? undefined : await searchOrigin(from, to, workspace);
	return library.removeWorkspace(from, workspace, { signal, label: "w", proof, force });
}

export const lines = (first, last) => `${first}\n2\n3\n4\n5\n6\n${last}\n`;

/** A checkout on `a` with an untracked and an ignored file, and its copy on `b`. */
export async function startWork(options = {}) {
	const machines = startMachines();
	const source = machines.repository({ file: lines(1, 7), other: "other\n", ".gitignore": "*.env\n" });
	writeFiles(source, { dirty: "dirty\n", "a.env": "secret\n" });
	return { ...machines, source, ...(await send(machines.a, machines.b, source, options)) };
}

/** A clone, in `project`, of a bare repository that a colleague's clone also pushes to. */
export function startTeam(files) {
	const machines = startMachines();
	const { home } = machines;
	const colleague = machines.repository(files, "colleague");
	git(home, "clone", "--bare", colleague, "upstream.git");
	const upstream = join(home, "upstream.git");
	git(colleague, "remote", "add", "origin", upstream);
	git(home, "clone", upstream, "project");
	return { ...machines, upstream, colleague, source: join(home, "project") };
}

export const prepareCopy = (store, { workspace, manifest }, { pushLabel = "w", env = {} } = {}) =>
	library.prepareWorkspace(store, workspace, {
		pushLabel,
		environment: async () => env,
		notes: manifest.notes,
		signal,
	});
