import { existsSync, mkdirSync, rmdirSync, symlinkSync, unlinkSync, writeFileSync } from "node:fs";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { describeCheckout, git, gitWithInput, readTree } from "../support/git.ts";
import { forAll } from "../support/properties.ts";
import { playSteps, STEPS } from "./interleaving.ts";
import { pull, send, startMachines } from "./machines.ts";

// One character for each byte. macOS refuses names that are not UTF-8.
const NAMES = ["a", "b.txt", "-rf", "two words", 'q"\\', "line\nfeed", "tab\t", ":(top)*", "\xe6\x97\xa5"];
if (process.platform === "linux") NAMES.push("\xff\xfe");

const path = fc.array(fc.constantFrom(...NAMES), { minLength: 1, maxLength: 2 });
const content = fc.oneof(fc.constantFrom("", "one\n", "one\r\ntwo\r\n", "$Id$\n"), fc.uint8Array({ maxLength: 40 }));
const write = fc.record({ path, content, mode: fc.constantFrom(0o644, 0o755) });
const link = fc.record({ path, target: fc.constantFrom("a", "../outside", "no/where") });
const edit = fc.oneof({ arbitrary: write, weight: 4 }, link, fc.record({ path, remove: fc.constant(true) }));
const gitStep = fc.record({ git: fc.constantFrom("add", "add", "intend", "unstage", "commit"), pick: fc.nat() });

function applyEdit(root, { path, content, mode, target, remove }) {
	const locate = (parts) => Buffer.from([root, ...parts].join("/"), "latin1");
	if (path.length > 1) {
		if (path[0] in readTree(root)) unlinkSync(locate([path[0]]));
		mkdirSync(locate([path[0]]), { recursive: true });
	}
	const files = Object.keys(readTree(root));
	const name = path.join("/");
	for (const file of files) if (file === name || file.startsWith(`${name}/`)) unlinkSync(locate([file]));
	if (existsSync(locate(path))) rmdirSync(locate(path));
	if (target) symlinkSync(target, locate(path));
	else if (!remove) writeFileSync(locate(path), content, { mode });
}

function applyGitStep(root, { git: step, pick }) {
	if (step === "commit") return git(root, "add", "--update") + git(root, "commit", "--allow-empty", "-m", "Step");
	const files = Object.keys(readTree(root));
	if (files.length === 0) return;
	const args = { add: ["add"], intend: ["add", "-N"], unstage: ["rm", "--cached", "-rf", "--ignore-unmatch"] }[step];
	const input = Buffer.from(files[pick % files.length], "latin1");
	gitWithInput(root, input, "--literal-pathspecs", ...args, "--pathspec-from-file=-", "--pathspec-file-nul");
}

test("a random dirty repository arrives identical, and random edits to the copy come home identical", async () => {
	const { a, b, repository } = startMachines();
	let count = 0;
	const history = fc.array(fc.oneof(edit, gitStep), { maxLength: 30, size: "max" });
	async function travelsWhole(steps, edits) {
		const source = repository(undefined, `project-${count++}`);
		for (const step of steps) (step.git ? applyGitStep : applyEdit)(source, step);
		const before = describeCheckout(source);

		const { workspace, root } = await send(a, b, source);
		expect(describeCheckout(root)).toEqual(before);
		expect(describeCheckout(source)).toEqual(before);

		for (const step of edits) applyEdit(root, step);
		const { notes } = await pull(b, a, workspace);
		// Edits that happen to restore the last commit look like tidying, which a pull does not repeat.
		fc.pre(!notes.tidied);
		expect(describeCheckout(source)).toMatchObject({ index: before.index });
		expect(readTree(source)).toEqual(readTree(root));
	}
	await forAll([history, fc.array(edit, { maxLength: 6 })], travelsWhole, 25);
});

test("edits by the user and two agents, between syncs, pulls and landings, are never lost, doubled or reverted", async () => {
	const machines = startMachines();
	const completed = new Set();
	let count = 0;
	const steps = fc.array(STEPS, { minLength: 25, maxLength: 30 });
	await forAll([steps], (chosen) => playSteps(machines, `project-${count++}`, chosen, completed), 3);
	expect([...completed].sort()).toEqual(["land", "pull", "sync"]);
});
