// The parsers of what git prints, and of the file trees that another machine sends.
import { createHash } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { TreeEntry } from "../../protocol/file-tree.ts";
import { printable } from "../../protocol/text.ts";
import { readTree as sendTree } from "../../system/file-tree/read.ts";
import { writeTree } from "../../system/file-tree/write.ts";
import { readChanges } from "../../web/server/patch.ts";
import { checkoutAt } from "../../workspace/git/checkout.ts";
import { Git } from "../../workspace/git/git.ts";
import { IndexEntry } from "../../workspace/git/index-entry.ts";
import { fromRaw } from "../../workspace/git/paths.ts";
import { carriedRemotes } from "../../workspace/git/settings.ts";
import { listChanges } from "../../workspace/git/trees.ts";
import { diffStat, patchCommand } from "../../workspace/merge/diff.ts";
import { findPointers } from "../../workspace/pull/lfs.ts";
import { findSubmodules } from "../../workspace/submodules/find.ts";
import { commitFiles, git, makeRepository, readTree, writeFiles } from "../support/git.ts";
import { bytes, damaged, errorOf, forAll, textFrom } from "../support/properties.ts";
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

test("Git LFS pointers are found, and no file that only quotes one is taken for one", () => {
	const root = join(scratchDir(), "repository");
	const hashOf = (name) => createHash("sha256").update(name).digest("hex");
	const pointerTo = (name) => `version https://git-lfs.github.com/spec/v1\noid sha256:${hashOf(name)}\nsize 1\n`;
	const quote = textFrom(`${"a".repeat(40)} blob 126\n`, pointerTo("quoted"), "\n", "é").map((text) => `#\n${text}`);
	return forAll(
		[fc.dictionary(fileName, fc.option(quote, { freq: 2 }), { minKeys: 1, maxKeys: 5 })],
		async (quotes) => {
			const files = Object.entries(quotes).map(([name, text]) => [name, text ?? pointerTo(name)]);
			const commit = commitFiles(makeRepository(emptied(root)), Object.fromEntries(files));
			const found = await findPointers(new Git(root, new AbortController().signal), [commit]);

			const pointers = Object.keys(quotes).filter((name) => quotes[name] === null);
			expect(new Map([...found].map(([hash, path]) => [hash, fromRaw(path)]))).toEqual(
				new Map(pointers.map((name) => [hashOf(name), name])),
			);
		},
		60,
	);
});

test("whatever .gitmodules says, only a submodule that the index has is found", async () => {
	const dir = scratchDir();
	const root = makeRepository(join(dir, "repository"), { file: "" });
	for (const path of ["repository/lib", "repository/untracked", "outside"])
		makeRepository(join(dir, path), { file: "" });
	git(root, "add", "lib");
	const checkout = await checkoutAt(dir, root, new AbortController().signal);
	const pathsFor = async (text) => {
		writeFiles(root, { ".gitmodules": text });
		return (await findSubmodules(dir, checkout)).map(({ path }) => path);
	};
	const path = fc.oneof(
		fc.constantFrom("lib", "untracked", "../outside", join(dir, "outside"), ".", ".git"),
		textFrom("lib", "/", ".", "*", ":(", '"', "\\n"),
	);
	const section = fc
		.tuple(textFrom("lib", ".path"), path)
		.map(([name, path]) => `[submodule "${name}"]\npath = ${path}\n`);

	expect(await pathsFor('\ufeff[submodule "a.path"]\r\n\tpath = lib/\r\n')).toEqual(["lib"]);
	await forAll(
		[damaged(fc.array(section, { maxLength: 3 }).map((sections) => sections.join("")))],
		async (text) => expect([[], ["lib"]]).toContainEqual(await pathsFor(text)),
		100,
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
