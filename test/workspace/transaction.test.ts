import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { deleteExpired, rollBackInterrupted } from "../../workspace/index.ts";
import { takeNotices } from "../../workspace/store/notices.ts";
import { git, readTree, writeFiles } from "../support/git.ts";
import { prepareKills } from "./killed-landings.ts";
import { entriesOf, lines, pull, send, signal, startMachines } from "./machines.ts";

const NAMES = ["a", "b", "c", "d"];
const modeOf = (...path) => statSync(join(...path)).mode & 0o777;

async function startPull() {
	const machines = startMachines();
	const files = Object.fromEntries(NAMES.map((name) => [name, lines(name, 7)]));
	const source = machines.repository({ ...files, "private/gone": "gone\n", swap: "a file\n" });
	const { root, workspace } = await send(machines.a, machines.b, source);
	writeFiles(root, { private: null, swap: null });
	writeFiles(root, { "swap/inner": "a folder\n", "new/file": "new\n" });
	for (const name of NAMES) writeFiles(root, { [name]: lines("theirs", 7) });
	writeFiles(source, { a: lines("a", "mine") });
	for (const name of [...NAMES, "private/gone"]) chmodSync(join(source, name), 0o600);
	chmodSync(join(source, "private"), 0o700);
	return { ...machines, source, root, workspace };
}

/** Pulls in another process, which runs `fault` just before its `step`th unlink or rename in the checkout. */
async function pullWithFault({ a, b, source, workspace }, step, fault) {
	const script = `
		import fs from "node:fs";
		import { syncBuiltinESMExports } from "node:module";
		const [from, to, root, json] = process.argv.slice(1);
		let count = 0;
		for (const name of ["renameSync", "unlinkSync"]) {
			const real = fs[name];
			fs[name] = (...args) => {
				if (String(args.at(-1)).startsWith(root) && ++count === ${step}) { ${fault} }
				return real(...args);
			};
		}
		syncBuiltinESMExports();
		const library = await import("${new URL("../../workspace/index.ts", import.meta.url)}");
		const options = { signal: new AbortController().signal };
		const changes = await library.collectChanges(from, JSON.parse(json), options);
		const { chunks } = await library.pack(from, changes.parcel, [], options);
		await library.applyChanges(to, changes, chunks, options).catch((error) => console.log(error.code));`;
	const child = spawn(process.execPath, [
		"--input-type=module",
		"--eval",
		script,
		b,
		a,
		source,
		JSON.stringify(workspace),
	]);
	const [output] = await Promise.all([child.stdout.toArray(), once(child, "exit")]);
	await deleteExpired(a, signal);
	return child.signalCode ?? output.join("").trim();
}

const DIE = 'process.kill(process.pid, "SIGKILL");';

test.each([1, 2, 4, 8])(
	"a pull that is killed at write %i is rolled back, with every mode, and says so",
	async (step) => {
		const work = await startPull();
		const { a, b, source, workspace } = work;
		const before = readTree(source);

		expect(await pullWithFault(work, step, DIE)).toBe("SIGKILL");
		expect(git(source, "status", "--porcelain")).not.toContain("pi-fleet");
		await rollBackInterrupted(a, signal);

		expect(readTree(source)).toEqual(before);
		expect(entriesOf(source)).toEqual([".git", ...NAMES, "private", "swap"]);
		expect([...NAMES, "private/gone", "private"].map((name) => modeOf(source, name))).toEqual([
			...Array(5).fill(0o600),
			0o700,
		]);
		expect(takeNotices(a)).toEqual([`A pull into ${source} was cut off, and was rolled back.`]);
		expect((await pull(b, a, workspace)).stat.fileCount).toBe(8);
	},
);

test("the next pull rolls back first, and keeps what was edited after the kill", async () => {
	const work = await startPull();
	const { a, b, source, workspace } = work;
	await pullWithFault(work, 5, DIE);
	expect(readTree(source)).toMatchObject({ b: lines("theirs", 7), d: lines("d", 7) });
	writeFiles(source, { b: lines("theirs", "later"), d: lines("d", "later") });

	const { stat, notes } = await pull(b, a, workspace);

	expect([stat.fileCount, notes["rolled-back"]]).toEqual([8, expect.stringMatching(/rolled back\.$/)]);
	expect(readTree(source)).toMatchObject({
		a: lines("theirs", "mine"),
		b: lines("theirs", "later"),
		d: lines("theirs", "later"),
	});
	expect(NAMES.map((name) => modeOf(source, name))).toEqual(Array(4).fill(0o600));
});

test("an edit that cannot be told from the half-made pull is kept, and named", async () => {
	const work = await startPull();
	await pullWithFault(work, 5, DIE);
	writeFiles(work.source, { b: lines("theirs, reworded", 7) });
	await rollBackInterrupted(work.a, signal);
	expect(readTree(work.source)).toMatchObject({ a: lines("a", "mine"), b: lines("theirs, reworded", 7) });
	expect(takeNotices(work.a)).toEqual([expect.stringMatching(/edited meanwhile.*: b\.$/)]);
});

test("a file that is saved during the writing stops the pull, and is not written over", async () => {
	const work = await startPull();
	const before = readTree(work.source);
	expect(await pullWithFault(work, 4, 'fs.appendFileSync(root + "/d", "saved\\n");')).toBe("pull_conflict");
	expect(readTree(work.source)).toEqual({ ...before, d: `${before.d}saved\n` });
});

test("a write that fails leaves the checkout as it was", async () => {
	const work = await startPull();
	const before = readTree(work.source);
	expect(await pullWithFault(work, 6, 'throw new Error("ENOSPC: no space left");')).toBe("checkout_unwritable");
	expect([readTree(work.source), takeNotices(work.a)]).toEqual([before, []]);
});

test("a pull that is sent again reports what it did the first time", async () => {
	const { a, b, workspace } = await startPull();
	const first = await pull(b, a, workspace, { commandId: "same", replyIsLost: true });
	expect(await pull(b, a, workspace, { commandId: "same" })).toEqual(first);
	expect((await pull(b, a, workspace, { commandId: "other" })).paths).toEqual([]);
});

test.each(["land", "sync"])(
	"a %s that is killed is rolled back until HEAD has moved, and finished from then",
	async (kind) => {
		const killAt = await prepareKills(startMachines(), kind);
		expect([await killAt("update-ref"), await killAt("^unlink .*index\\.lock")]).toEqual(["before", "after"]);
	},
);
