// The steps of `land` without a check, against the git commands that a person would run for the same result.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { definedVariables } from "../pi/environment.ts";
import type { Workspace } from "../protocol/workspace.ts";
import { git, makeDirtyRepository, sourceText, writeFiles } from "../test/support/git.ts";
import { collectWorkToLand, landChanges, markPulled, originHoldings, pack } from "../workspace/index.ts";
import { copy } from "./copies.bench.ts";
import { type Benchmark, interleave, ratio, timeMs } from "./measure.ts";

const FILE_COUNT = Number(process.env.BENCH_FILES ?? 5_000);
const { signal } = new AbortController();

function makeProject(root: string, fileCount: number): string {
	makeDirtyRepository(root, fileCount);
	git(root, "config", "user.name", "Bench");
	git(root, "config", "user.email", "bench@example.com");
	git(root, "config", "commit.gpgsign", "false");
	return root;
}

/** Changes ten files that the user has not, and adds one. */
function work(root: string, round: number): void {
	const edited = Array.from({ length: 10 }, (_, at) => `src/part-0/file-${10 + at}.ts`);
	for (const path of [...edited, `src/new-${round}.ts`])
		writeFiles(root, { [path]: `${sourceText(path)}// ${round}\n` });
}

async function land(store: string, workspace: Workspace): Promise<void> {
	const changes = await collectWorkToLand(store, workspace, { signal });
	const { chunks } = await pack(store, changes.parcel, await originHoldings(store, changes, signal), { signal });
	const options = { signal, task: "Work", env: definedVariables(process.env) };
	const { pulled, stat } = await landChanges(store, changes, chunks, options);
	await markPulled(store, workspace, pulled, signal);
	if (stat.fileCount !== 11) throw new Error(`${stat.fileCount} files landed.`);
}

/** The user has staged edits, and git merges into no such checkout unless they are stashed. */
async function landByHand(root: string, linked: string): Promise<void> {
	const run = (cwd: string, ...args: string[]) => promisify(execFile)("git", args, { cwd });
	await run(linked, "add", "--all");
	await run(linked, "commit", "--quiet", "-m", "Work");
	await run(root, "stash", "--quiet");
	await run(root, "cherry-pick", "agent");
	await run(root, "stash", "pop", "--quiet", "--index");
}

async function measure(fileCount: number) {
	const home = mkdtempSync(join(tmpdir(), "pi-fleet-bench-"));
	const [store, linked] = [join(home, "store"), join(home, "linked")];
	try {
		const workspace = await copy(store, makeProject(join(home, "ours"), fileCount));
		const plain = makeProject(join(home, "plain"), fileCount);
		git(plain, "worktree", "add", "--quiet", "-b", "agent", linked);
		let round = 0;
		return await interleave(7, {
			ours() {
				work(workspace.root, ++round);
				return timeMs(() => land(store, workspace));
			},
			git() {
				work(linked, round);
				return timeMs(() => landByHand(plain, linked));
			},
		});
	} finally {
		rmSync(home, { recursive: true, force: true });
	}
}

export const run: Benchmark = async () => {
	const [small, large] = [await measure(FILE_COUNT), await measure(10 * FILE_COUNT)];
	const files = FILE_COUNT.toLocaleString("en");
	return [
		ratio(`\`land\` in ${files} files, against commit, stash, cherry-pick and stash pop`, small.ours, small.git, 3),
		ratio("`land` in ten times the files", large.ours, small.ours, 12),
	];
};
