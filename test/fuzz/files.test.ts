// The parsers of what git prints, and of the file trees that another machine sends.
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { TreeEntry } from "../../protocol/file-tree.ts";
import { printable } from "../../protocol/text.ts";
import { readTree as sendTree } from "../../system/file-tree/read.ts";
import { writeTree } from "../../system/file-tree/write.ts";
import { readChanges } from "../../web/server/patch.ts";
import { Git } from "../../workspace/git/git.ts";
import { IndexEntry } from "../../workspace/git/index-entry.ts";
import { fromRaw } from "../../workspace/git/paths.ts";
import { carriedRemotes } from "../../workspace/git/settings.ts";
import { listChanges } from "../../workspace/git/trees.ts";
import { diffStat, patchCommand } from "../../workspace/merge/diff.ts";
import { git, makeRepository, readTree, writeFiles } from "../support/git.ts";
import { bytes, errorOf, forAll, textFrom } from "../support/properties.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const fileName = textFrom(...'a \t\n"\\é:*', " b", "@@", "->").map((text) =>
	`f${text.replace(/[\0/]/g, "").slice(0, 40)}`.toWellFormed(),
);
const content = textFrom(
	"a\n",
	"diff --git a/x b/x\n",
	"-- a\n",
	"++ b\n",
	"@@ -1 +1 @@\n",
	"GIT binary patch\n",
	"\r",
	"\u2028",
);

function emptied(dir) {
	rmSync(dir, { recursive: true, force: true });
	mkdirSync(dir);
	return dir;
}

test("whatever files are named and hold, git's listings and its patch are read back as those files", () => {
	const root = join(scratchDir(), "repository");
	return forAll(
		[fc.dictionary(fileName, content, { minKeys: 1, maxKeys: 5 })],
		async (files) => {
			makeRepository(emptied(root));
			const baseline = git(root, "write-tree");
			writeFiles(root, files);
			git(root, "add", "--all");
			const tree = git(root, "write-tree");
			const ours = new Git(root, new AbortController().signal);
			const names = Object.keys(files).sort();
			const pathsIn = (list, read = fromRaw) => list.map(({ path }) => read(path)).sort();

			expect(pathsIn(await IndexEntry.list(ours))).toEqual(names);
			expect(pathsIn(await listChanges(ours, baseline, tree))).toEqual(names);
			const stat = await diffStat(ours, baseline, tree);
			expect(pathsIn(stat.files, String)).toEqual(names);

			const fleet = { diff: () => ({ stat, notes: [], patch: ours.stream(patchCommand({ baseline, tree })) }) };
			const shown = (await readChanges(fleet, "any")).files;
			expect(pathsIn(shown, String)).toEqual(names.map(printable).sort());
			const added = shown.flatMap(({ hunks }) => hunks.flatMap(({ lines }) => lines.filter((line) => line[0] === "+")));
			expect(added).toHaveLength(stat.insertions);
		},
		60,
	);
});

test("a remote's password never travels, even with characters that should have been escaped", () => {
	const password = textFrom(..."@:/?#%\\ a1").map((text) => `SECRET${text}SECRET`);
	const start = fc.constantFrom("https://user:", "http://:", "HTTPS://user:", "ssh://user:", "https://");
	return forAll(
		[start, password],
		(start, password) => {
			// These are well-formed URLs of another host, with the rest of the password as their path.
			if (/@.*\//s.test(password) || (start === "https://" && password.includes("/"))) return;
			const settings = new Map([["remote.origin.url", [`${start}${password}@example.test/repository.git`]]]);
			expect(JSON.stringify(carriedRemotes(settings, "/root"))).not.toContain("SECRET");
		},
		1_000,
	);
});

test("a folder that is sent arrives as it was", () => {
	const dir = scratchDir();
	const path = fc.tuple(fc.constantFrom("", "one/", "one/two/"), fileName).map((parts) => parts.join(""));
	return forAll(
		[fc.dictionary(path, bytes(), { maxKeys: 6 })],
		async (files) => {
			const [from, to] = [emptied(join(dir, "from")), emptied(join(dir, "to"))];
			writeFiles(from, files);
			await writeTree(sendTree(from), { base: to, path: ".", source: "." });
			expect(readTree(to)).toEqual(readTree(from));
		},
		60,
	);
});

test("any stream of entries writes only at its destination, and leaves no partial file", () => {
	const dir = join(scratchDir(), "home");
	const name = fc.constantFrom("a", "b", "..", ".", "../outside", "a/b", "", "\u012e\u012e", "\u012f");
	const mode = fc.constant(0o755);
	const kind = (type, fields = {}) => fc.record({ type: fc.constant(type), ...fields });
	const entry = fc.oneof(
		...[
			kind("folder", { name, mode }),
			kind("file", { name, mode }),
			kind("data", { data: bytes(4) }),
			kind("end"),
			kind("end"),
		],
		kind("link", { name, target: fc.constantFrom("..", "../outside", "../outside/a", "b") }),
	);
	return forAll(
		[fc.array(entry, { maxLength: 20, size: "max" })],
		async (entries) => {
			writeFiles(emptied(dir), { "outside/a": "untouched" });
			async function* sent() {
				yield* [
					{ type: "total", bytes: 0 },
					{ type: "folder", name: "top", mode: 0o755 },
				];
				yield* entries.filter((one) => TreeEntry.safeParse(one).success);
			}
			const error = await errorOf(() => writeTree(sent(), { base: dir, path: "copy", source: "top" }));
			if (error && error.code !== "copy_failed") throw error;
			const found = Object.entries(readTree(dir));
			expect(found.filter(([path]) => !/^copy(\/[ab])+$/.test(path))).toEqual([["outside/a", "untouched"]]);
		},
		300,
	);
});
