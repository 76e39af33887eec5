// The copy that `spawn --worktree` makes, without the start of Pi that follows it.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { git, makeDirtyRepository, writeFiles } from "../test/support/git.ts";
import { discardWorkspace, holdings, pack, prepareWorkspace, receive, snapshot } from "../workspace/index.ts";
import { type Benchmark, type Figure, interleave, ratio, timeMs } from "./measure.ts";

const FILE_COUNT = 5_000;
const { signal } = new AbortController();

/** Commits and then deletes files that do not compress, so that only the history weighs `megabytes`. */
function addHistory(root: string, megabytes: number): void {
	for (let added = 0; added < megabytes; added += 10) {
		writeFiles(root, { old: randomBytes(10e6) });
		git(root, "-c", "core.compression=0", "add", "old");
		git(root, "commit", "--quiet", "-m", "Change a large file", "old");
	}
	git(root, "rm", "--quiet", "old");
	git(root, "commit", "--quiet", "-m", "Delete it", "old");
	git(root, "-c", "core.compression=0", "repack", "-adq", "--window=0");
}

export async function copy(store: string, root: string) {
	const options = { signal, sameMachine: true, inherits: "source" } as const;
	const manifest = await snapshot(store, root, options);
	const { chunks } = await pack(store, manifest.parcel, await holdings(store, manifest, options), options);
	const workspace = await receive(store, manifest, chunks, options);
	const environment = async () => ({ PATH: process.env.PATH ?? "" });
	await prepareWorkspace(store, workspace, { pushLabel: "bench", environment, notes: manifest.notes, signal });
	return workspace;
}

async function measure(megabytes: number): Promise<Figure> {
	const home = mkdtempSync(join(tmpdir(), "pi-fleet-bench-"));
	const [store, linked] = [join(home, "store"), join(home, "linked")];
	try {
		const { root } = makeDirtyRepository(join(home, "project"), FILE_COUNT);
		addHistory(root, megabytes);
		git(root, "remote", "add", "origin", "https://example.com/project.git");
		const ms = await interleave(9, {
			async ours() {
				const start = performance.now();
				const workspace = await copy(store, root);
				const elapsedMs = performance.now() - start;
				await discardWorkspace(store, workspace, signal);
				return elapsedMs;
			},
			async git() {
				const add = ["worktree", "add", "--quiet", "--detach", linked];
				const elapsedMs = await timeMs(() => promisify(execFile)("git", add, { cwd: root }));
				git(root, "worktree", "remove", linked);
				return elapsedMs;
			},
		});
		return ratio(
			`Local copy of 5,000 files with ${megabytes} MB of history, against \`git worktree add\``,
			ms.ours,
			ms.git,
			3,
		);
	} finally {
		rmSync(home, { recursive: true, force: true });
	}
}

export const run: Benchmark = async () => [await measure(10), await measure(500)];
