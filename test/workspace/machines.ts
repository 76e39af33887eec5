import { existsSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { Changes, Holdings, Manifest, PullResult, Workspace } from "../../protocol/workspace.ts";
import * as library from "../../workspace/index.ts";
import { makeRepository } from "../support/git.ts";

export const signal = new AbortController().signal;

export const overWire = (schema, value) => schema.parse(JSON.parse(JSON.stringify(value)));
export const bytesOf = async (chunks) => Buffer.concat(await Array.fromAsync(chunks));
export const entriesOf = (...path) => (existsSync(join(...path)) ? readdirSync(join(...path)) : []);
export const failure = (code, text = "") => ({ code, message: expect.stringContaining(text) });

export async function* streamOf(...chunks) {
	yield* chunks;
}

/** Three stores and a home with no git settings. The test fails if it leaves temporary files in a store. */
export function startMachines() {
	const home = realpathSync(mkdtempSync(join(tmpdir(), "fleet git: ")));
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
	const held = overWire(Holdings, await library.holdings(to, manifest));
	const { chunks, estimatedBytes } = await library.pack(from, manifest.parcel, held, { signal, ...options });
	return { manifest, estimatedBytes, bytes: await bytesOf(chunks) };
}

export async function send(from, to, cwd, options = {}) {
	const prepared = await prepare(from, to, cwd, options);
	const received = await library.receive(to, prepared.manifest, streamOf(prepared.bytes), { signal });
	const workspace = overWire(Workspace, received);
	const notes = Object.fromEntries(prepared.manifest.notes.map(({ kind, message }) => [kind, message]));
	return { ...prepared, workspace, root: workspace.root, notes };
}

export async function pull(from, to, workspace, { branch = undefined, replyIsLost = false } = {}) {
	const changes = overWire(Changes, await library.collectChanges(from, workspace, { signal, forBranch: !!branch }));
	const held = overWire(Holdings, await library.originHoldings(to, changes, signal));
	const { chunks } = await library.pack(from, changes.parcel, held, { signal });
	const result = overWire(PullResult, await library.applyChanges(to, changes, chunks, { signal, branch }));
	if (!replyIsLost) await library.markPulled(from, workspace, result.pulled, signal);
	return { ...result, paths: result.stat.files.map(({ path }) => path) };
}
