import { execFileSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { TreeEntry } from "../../protocol/file-tree.ts";
import { readTree } from "../../system/file-tree/read.ts";
import { writeTree } from "../../system/file-tree/write.ts";
import { writeFiles } from "../support/git.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const copy = (base, source, path) => writeTree(readTree(join(base, source)), { base, source, path });

test.each([
	{ story: "a file gets a new name", source: "src/a", path: "b", written: "b" },
	{ story: "a file goes into a folder", source: "src/a", path: "there", written: "there/a" },
	{ story: "a folder gets a new name", source: "src", path: "new", written: "new/a" },
	{ story: "a folder goes into a folder", source: "src/", path: "there", written: "there/src/a" },
	{ story: "a folder's contents go into a folder", source: "src/.", path: "there", written: "there/a" },
	{ story: "a folder goes into itself once", source: "src", path: "src", written: "src/src/a" },
	{ story: "a link that is named is followed", source: "link", path: "there", written: "there/link/a" },
	{ story: "a file stays whole when copied onto itself", source: "src/a", path: "src", written: "src/a" },
])("$story", async ({ source, path, written }) => {
	const base = scratchDir();
	writeFiles(base, { "src/a": "text", "there/kept": "" });
	symlinkSync("src", join(base, "link"));
	expect(await copy(base, source, path)).toMatchObject({ files: 1, bytes: 4 });
	expect(readFileSync(join(base, written), "utf8")).toBe("text");
});

test("modes are kept without setuid, and a named pipe is neither read nor replaced", async () => {
	const base = scratchDir();
	writeFiles(base, { "src/private/tool": "" });
	chmodSync(join(base, "src/private/tool"), 0o4755);
	chmodSync(join(base, "src/private"), 0o710);
	execFileSync("mkfifo", [join(base, "src/pipe")]);
	expect((await copy(base, "src", "new")).skipped).toEqual([join(base, "new/pipe")]);
	expect(["private", "private/tool"].map((path) => statSync(join(base, "new", path)).mode & 0o7777)).toEqual([
		0o710, 0o755,
	]);
	await expect(copy(base, "new/private/tool", "src/pipe")).rejects.toThrow("neither a file nor a folder");
	await expect(copy(base, "new/private/tool", "absent/")).rejects.toThrow("no such folder");
});

test.runIf(process.platform === "linux")("a name need not be UTF-8", async () => {
	const base = scratchDir();
	writeFiles(base, { "src/a": "" });
	const inFolder = (folder) => Buffer.concat([Buffer.from(`${base}/${folder}/`), Buffer.from([0xff])]);
	writeFileSync(inFolder("src"), "text");
	await copy(base, "src", "new");
	expect(readFileSync(inFolder("new"), "utf8")).toBe("text");
});

const end = { type: "end" };
const file = (name) => [{ type: "file", name, mode: 0o644 }, { type: "data", data: Buffer.from("sent") }, end];
const folder = (name, ...entries) => [{ type: "folder", name, mode: 0o755 }, ...entries.flat(), end];
const link = (name, target) => ({ type: "link", name, target });

test.each([
	{ story: "a name of ..", tree: () => folder("x", folder("..", file("escaped"))) },
	{ story: "a path for a name", tree: () => folder("x", file("../outside/victim")) },
	{ story: "an absolute path", tree: (outside) => folder("x", file(`${outside}/victim`)) },
	{ story: "characters whose low bytes spell ..", tree: () => folder("x", folder("\u012e\u012e", file("escaped"))) },
	{
		story: "a link and then a folder of its name",
		tree: (outside) => folder("x", link("l", outside), folder("l", file("victim"))),
	},
	{ story: "a folder where a link already is", tree: () => folder("x", folder("folder-link", file("victim"))) },
	{ story: "a link in place of a folder", tree: (outside) => folder("x", folder("d"), link("d", outside)) },
	{ story: "a link as the whole copy", tree: (outside) => [link("x", outside)] },
	{ story: "entries after the end", tree: () => [...folder("x"), ...file("escaped")] },
	{ story: "a file without its end", tree: () => folder("x", file("kept")).slice(0, -2) },
	{ story: "a file where a link already is", tree: () => folder("x", file("file-link")), isAccepted: true },
	{ story: "another name for the copy", tree: () => folder("outside", file("victim")), isAccepted: true },
])("nothing outside the destination is written for $story", async ({ tree, isAccepted = false }) => {
	const base = scratchDir();
	const outside = join(base, "outside");
	writeFiles(base, { "outside/victim": "mine", "dest/kept": "mine" });
	symlinkSync(outside, join(base, "dest/folder-link"));
	symlinkSync(join(outside, "victim"), join(base, "dest/file-link"));
	async function* arriving() {
		for (const entry of [{ type: "total", bytes: 4 }, ...tree(outside)]) yield TreeEntry.parse(entry);
	}

	const [{ status }] = await Promise.allSettled([writeTree(arriving(), { base, path: ".", source: "dest" })]);
	expect(status).toBe(isAccepted ? "fulfilled" : "rejected");
	expect([readdirSync(base).sort(), readdirSync(outside)]).toEqual([["dest", "outside"], ["victim"]]);
	for (const path of ["outside/victim", "dest/kept"]) expect(readFileSync(join(base, path), "utf8")).toBe("mine");
	expect(readdirSync(join(base, "dest")).filter((name) => name.endsWith(".part"))).toEqual([]);
});
