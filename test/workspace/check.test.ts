import { join } from "node:path";
import { expect, test } from "vitest";
import { readFileState } from "../../workspace/check/file-state.ts";
import { usefulEnd } from "../../workspace/check/rounds.ts";
import { testsAmong } from "../../workspace/check/test-files.ts";
import { commitFiles, makeRepository, writeFiles } from "../support/git.ts";
import { scratchDir } from "../support/scratch-dir.ts";

test("the files' state changes with their content, also in a nested repository, and not with a commit or an ignored file", async () => {
	const dir = scratchDir();
	const cwd = makeRepository(join(dir, "project"), { ".gitignore": "out\n", "a.txt": "a\n" });
	makeRepository(join(cwd, "vendor"), { "b.txt": "b\n" });
	const signal = new AbortController().signal;
	const read = () => readFileState({ cwd, store: join(dir, "store"), objects: join(dir, "objects"), signal });
	const first = await read();
	writeFiles(cwd, { out: "built\n", "a.txt": "a\n" });
	expect(await read()).toEqual(first);
	writeFiles(cwd, { "vendor/b.txt": "c\n" });
	const second = await read();
	expect(second).not.toEqual(first);
	commitFiles(join(cwd, "vendor"), {});
	expect(await read()).toEqual(second);
});

test.each([
	{ command: "npm test", named: ["web/package.json"] },
	{ command: "CI=1 bash -e './ci check.sh' && make", named: ["web/ci check.sh", "web/Makefile"] },
	{ command: "grep -q Howdy greet.sh", named: [] },
])("$command runs $named", ({ command, named }) => {
	const changed = ["package.json", "web/package.json", "web/ci check.sh", "web/Makefile", "web/greet.sh"];
	expect(testsAmong(changed, command, "web")).toEqual(named);
});

test("test files are known by their usual names", () => {
	const tests = [
		"a.test.ts",
		"pkg/a_test.go",
		"tests/data.json",
		"test_a.py",
		"src/ParserTest.java",
		"conftest.py",
		"test.sh",
	];
	const others = ["latest.ts", "contest/a.js", "src/attest.py", "tests/__pycache__/a.pyc"];
	expect(testsAmong([...tests, ...others], "true", "")).toEqual(tests);
});

test("the model gets the end of the output as a terminal would show it", () => {
	expect(usefulEnd("10%\r90%\r\n\x1b[31mFAIL\x1b[0m\n\n")).toBe("90%\nFAIL");
	expect(usefulEnd(`${"noise\n".repeat(10_000)}the cause`)).toMatch(/^(?:noise\n){119}the cause$/);
});
