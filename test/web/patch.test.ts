import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readChanges } from "../../web/server/patch.ts";
import { startFleet } from "../support/fleet.ts";
import { commitFiles, git, writeFiles } from "../support/git.ts";

test("every kind of change is shown by file, and a patch past the limit is cut with a note", async () => {
	const fleet = await startFleet();
	git(fleet.project, "init", "--quiet");
	commitFiles(fleet.project, { "gone.txt": "a\n", "old name.txt": "b\nc\nd\n", "run.sh": "e\n", "x.sql": "-- f\ng" });
	const { cwd } = await fleet.spawn("api", { worktree: true });
	writeFiles(cwd, {
		...{ "gone.txt": null, "old name.txt": null, "new name.txt": "b\nc\nd\n", "x.sql": "++ h\r\ndiff --git a b\n" },
		...{ "é\n.txt": "\u202ei\n", empty: "", "logo.png": Buffer.from([0, 1, 2]) },
	});
	chmodSync(join(cwd, "run.sh"), 0o755);
	const { files } = await readChanges(fleet.client, "api");
	expect(files.map(({ path, change, renamedFrom, hunks }) => [path, change ?? renamedFrom, hunks[0]?.lines])).toEqual([
		["empty", "added", undefined],
		["gone.txt", "deleted", ["-a"]],
		["logo.png", "binary", undefined],
		["new name.txt", "old name.txt", undefined],
		["run.sh", "mode changed", undefined],
		["x.sql", undefined, ["--- f", "-g", "\\ No newline at end of file", "+++ h", "+diff --git a b"]],
		["é\n.txt", "added", ["+\\u202ei"]],
	]);

	writeFiles(cwd, { "huge.txt": `${"x".repeat(99)}\n`.repeat(50_000) });
	const cut = await readChanges(fleet.client, "api");
	expect(cut.files.map(({ path }) => path)).toEqual(["empty", "gone.txt"]);
	expect(cut.notes.join()).toContain("fit in 4 MiB");
});
