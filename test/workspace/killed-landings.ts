// Runs a landing or a sync in another process, which kills itself just before one of its steps.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect } from "vitest";
import { deleteExpired, rollBackInterrupted } from "../../workspace/index.ts";
import { commitFiles, describeCheckout, git, writeFiles } from "../support/git.ts";
import { entriesOf, land, lines, send, signal, sync, workIn } from "./machines.ts";

/** A step is the start of a process, or a change to a file. `at` is a step's number, or a pattern for its words. */
const SCRIPT = `
	import childProcess from "node:child_process";
	import fs from "node:fs";
	import { syncBuiltinESMExports } from "node:module";
	const { kind, a, b, workspace, at } = JSON.parse(process.argv[1]);
	let count = 0;
	const steps = [[childProcess, "spawn"], [fs, "renameSync", "unlinkSync", "writeFileSync", "rename"], [fs.promises, "rename", "copyFile", "rm", "unlink"]];
	let armed = false;
	for (const [module, ...names] of steps) for (const name of names) {
		const real = module[name];
		module[name] = (...args) => {
			const words = [name, ...args.slice(0, 2).flat().map(String)].join(" ");
			if (armed && (typeof at === "number" ? ++count === at : new RegExp(at).test(words))) process.kill(process.pid, "SIGKILL");
			return real(...args);
		};
	}
	syncBuiltinESMExports();
	const library = await import("${new URL("../../workspace/index.ts", import.meta.url)}");
	const options = { signal: new AbortController().signal };
	const changes = await library.collectWorkToLand(b, workspace, options);
	const work = (await library.pack(b, changes.parcel, [], options)).chunks;
	if (kind === "land") {
		armed = true;
		await library.landChanges(a, changes, work, { ...options, task: "The task", env: process.env });
	} else {
		const plan = await library.planSync(a, changes, work, options);
		armed = true;
		await library.applySync(b, workspace, plan, (await library.pack(a, plan.parcel, [], options)).chunks, options);
	}`;

/** Both sides have a commit, a staged edit and an unstaged one. */
async function startBusyWork({ a, b, repository }, name, parts) {
	const text = (first, last, end = "end") => lines(first, last) + lines(8, end);
	const source = repository({ file: text(1, 7), gone: "gone\n", other: "other\n" }, name);
	for (const part of parts.slice(1)) {
		git(source, "submodule", "add", repository({ code: lines(1, 7) }, `${name}-library`), part);
		commitFiles(source, {});
	}
	for (const part of parts)
		for (const setting of Object.entries({ "user.name": "Me", "user.email": "me@example.com" }))
			git(join(source, part), "config", ...setting);
	const { root, workspace } = await send(a, b, source);
	for (const part of parts.slice(1)) {
		commitFiles(join(root, part), { code: lines("agent", 7), added: "added\n" }, "Agent");
		commitFiles(join(source, part), { code: lines(1, "user"), theirs: "theirs\n" }, "User");
	}
	commitFiles(root, { file: text("agent", 7), gone: null }, "Agent");
	writeFiles(root, { "new/file": "new\n", staged: "staged\n" });
	git(root, "add", "staged");
	commitFiles(source, { file: text(1, "user"), other: null, theirs: "theirs\n" }, "User");
	writeFiles(source, { file: text(1, "user", "staged") });
	git(source, "add", "file");
	writeFiles(source, { theirs: "unstaged\n" });
	return { source, root, workspace };
}

/** Returns a function that kills at one step, recovers, checks the result, and says "before", "after" or "not killed". */
export async function prepareKills(machines, kind, { submodule = false } = {}) {
	const parts = submodule ? ["", "lib"] : [""];
	const { a, b } = machines;
	const run = ({ workspace }) => ({ land, sync })[kind](b, a, workspace);
	async function stateOf({ source, root, workspace }) {
		const [outermost, ...inner] = parts.map((part) => {
			const checkout = join(kind === "land" ? source : root, part);
			const { files, index } = describeCheckout(checkout);
			const gitDirectory = git(checkout, "rev-parse", "--absolute-git-dir");
			const leftovers = [...entriesOf(checkout), ...entriesOf(gitDirectory)].filter((name) =>
				/lock|pi-fleet(?!-filter)/.test(name),
			);
			// A submodule's commits and its URL differ from one run to the next.
			return {
				files: Object.entries(files).filter(([path]) => !path.includes(".git")),
				index: index.replace(/^.*(?:160000|gitmodules).*$/gm, ""),
				status: git(checkout, "status", "--short"),
				leftovers,
				log: git(checkout, "log", parts.length > 1 && !part ? "--format=%s" : "--format=%s %T"),
			};
		});
		return { ...outermost, inner, work: await workIn(b, workspace) };
	}
	let count = 0;
	let work = await startBusyWork(machines, join("work", `${count++}`), parts);
	const before = await stateOf(work);
	await run(work);
	const after = await stateOf(work);
	expect(after).not.toEqual(before);
	work = undefined;

	return async function killAt(at) {
		work ??= await startBusyWork(machines, join("work", `${count++}`), parts);
		const request = JSON.stringify({ kind, a, b, workspace: work.workspace, at });
		const child = spawn(process.execPath, ["--input-type=module", "--eval", SCRIPT, request]);
		const [errors] = await Promise.all([child.stderr.toArray(), once(child, "exit")]);
		expect(child.signalCode ?? child.exitCode, errors.join("")).toBeOneOf(["SIGKILL", 0]);
		for (const store of [a, b]) await rollBackInterrupted(store, signal).then(() => deleteExpired(store, signal));
		const state = await stateOf(work);
		expect(state, `step ${at}`).toEqual(state.log === before.log ? before : after);
		if (state.log === before.log) return "before";
		expect([(await run(work)).commits, await stateOf(work)], `step ${at}`).toEqual([[], after]);
		work = undefined;
		return child.signalCode ? "after" : "not killed";
	};
}
