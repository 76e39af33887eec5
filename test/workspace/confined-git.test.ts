import { join } from "node:path";
import { expect, test } from "vitest";
import { Git } from "../../workspace/git/git.ts";
import { markSandboxed } from "../../workspace/store/sandboxed.ts";
import { HAS_BUBBLEWRAP } from "../support/confined.ts";
import { makeRepository } from "../support/git.ts";
import { scratchDir } from "../support/scratch-dir.ts";

test("a confined git ends whenever in its start it is aborted", { skip: !HAS_BUBBLEWRAP }, async () => {
	const root = makeRepository(join(scratchDir(), "worktrees/one/project"), { file: "" });
	await markSandboxed({ root });
	const reason = new Error("Aborted.");
	for (let spinMs = 0; spinMs < 6; spinMs += 0.04) {
		const aborting = new AbortController();
		// The input is first read just after bubblewrap is spawned, and a timer would be too coarse for its start.
		async function* input() {
			for (const end = performance.now() + spinMs; performance.now() < end; );
			aborting.abort(reason);
			yield Buffer.from("HEAD\n");
		}
		await expect(new Git(root, aborting.signal).text(["cat-file", "--batch"], { input: input() })).rejects.toBe(reason);
	}
});
