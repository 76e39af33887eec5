import { execSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PatchCollector } from "../../extension/subagent/patch-collector.ts";
import { ChildEvent } from "../../protocol/api/tasks.ts";
import { isRunning, kill, readSession, startFleet } from "../support/fleet.ts";
import { git, makeRepository, readTree, writeFiles } from "../support/git.ts";
import { startMachines, untilLinked } from "../support/machines.ts";
import { agentFile, delegatingScript, startParent, taskOf } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

const PATIENCE = { timeout: 30_000 };
const GUARD = `module.exports = (pi) => pi.on("before_agent_start", (e) => ({ systemPrompt: e.systemPrompt + "GUARDED" }));`;

function makeDirty(root, files = {}) {
	makeRepository(root, { "app.txt": "one\n", "src/lib.txt": "lib\n", ".gitignore": ".env\nbuilt\n", ...files });
	writeFiles(root, { "app.txt": "dirty\n", ".env": "SECRET=1\n" });
}

const copiesOn = ({ stateDir }) => readdirSync(join(stateDir, "workspaces/tmp"));
const applyAsTold = (text) => execSync(text.match(/git -C .*/)[0]);

/** A task that edits a file and then hangs in a bash call. `running` resolves with the pid of that call. */
function endlessTask(sandbox) {
	const file = join(sandbox.home, crypto.randomUUID());
	return {
		task: `run: echo half > half.txt; echo $$ > ${file}.new; mv ${file}.new ${file}; exec sleep 600`,
		async running() {
			await expect.poll(() => existsSync(file), PATIENCE).toBe(true);
			return Number(readFileSync(file, "utf8"));
		},
	};
}

async function expectGone(pid, machine) {
	await expect.poll(() => [isRunning(pid), copiesOn(machine)], PATIENCE).toEqual([false, []]);
}

test("isolated writers each get the dirty tree and return a patch, with no supervisor", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	const { project, model } = sandbox;
	makeDirty(project, { ".pi/extensions/guard.js": GUARD });
	git(project, "config", "pi-fleet.setup", "echo ready > built; sleep 600 &");
	const before = readTree(project);
	const parent = startParent(sandbox, { args: ["--approve"] });

	const { text, details } = await parent.delegate({
		isolate: true,
		tasks: [
			{ task: "run: cat app.txt built; ls .env; echo first >> app.txt; printf '\\0\\1' > \"it's.bin\"" },
			{ task: "run: echo second >> ../app.txt; git -c user.name=a -c user.email=a@b commit -qam x", cwd: "src" },
			{ task: "only looking" },
		],
	});
	expect(text).toMatch(/3\/3 done.*dirty\nready\n.*No such file.*2 files changed, \+1 -0:\napp.txt \| \+1 -0/s);
	expect(text).toMatch(/it's.bin \| binary.*gnored.*\.env.*changed no file/s);
	expect(readFileSync(details.results[1].changes.patch.file, "utf8")).toMatch(/ dirty\n\+second\n$/);
	expect(model.turns.find((turn) => taskOf(turn) === "only looking").system).toContain("GUARDED");
	expect([readTree(project), copiesOn(sandbox), readdirSync(sandbox.stateDir)]).toEqual([before, [], ["workspaces"]]);
	applyAsTold(text);
	expect(["app.txt", "it's.bin"].map((name) => readFileSync(join(project, name), "utf8"))).toEqual([
		"dirty\nfirst\n",
		"\0\x01",
	]);

	const chain = await parent.delegate({ chain: [{ task: "run: rm app.txt", isolate: true }, { task: "{previous}" }] });
	expect(chain.text).toMatch(/^Step 1 \(general\): In its copy, 1 file changed.*git -C.*git -C/s);
});

test("an isolated task hands in its patch on abort, and leaves nothing after kill -9 on its parent", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	writeFiles(sandbox.project, { "app.txt": "in no repository\n" });
	const parent = startParent(sandbox);
	const aborted = endlessTask(sandbox);
	const result = parent.delegate({ task: aborted.task, isolate: true });
	const bash = await aborted.running();
	await parent.send({ type: "abort" });
	expect((await result).details.results).toMatchObject([
		{ status: "aborted", changes: { patch: { files: ["half.txt | +1 -0"] } } },
	]);
	expect([isRunning(bash), copiesOn(sandbox)]).toEqual([false, []]);

	const orphaned = endlessTask(sandbox);
	parent.delegate({ task: orphaned.task, isolate: true }).catch(() => {});
	const pid = await orphaned.running();
	parent.child.kill("SIGKILL");
	await expectGone(pid, sandbox);
});

test("a task on another machine has the same prompt, contract, progress, usage and limits", async () => {
	const { laptop, box, model } = await startMachines(undefined, { script: delegatingScript });
	makeDirty(laptop.project, { ".pi/extensions/guard.js": GUARD });
	laptop.write(".pi/agent/agents/strict.md", agentFile("strict", "tools: bash\noutput_format: json"));
	const parent = startParent(laptop);

	const { text, details } = await parent.delegate({
		machine: "box",
		tasks: [{ task: "run: pwd; cat app.txt; echo there > app.txt" }, { task: "no JSON", agent: "strict" }],
	});
	expect(text).toContain(`ran: ${box.stateDir}/`);
	expect(text).toMatch(/dirty.*app.txt \| \+1 -1.*not trusted.*\.pi\/extensions.*Output contract failed/s);
	expect(details.results).toMatchObject([
		{ status: "done", machine: "box", toolCallCount: 1, usage: { turns: 2, cost: 0.004 } },
		{ status: "failed", contract: "failed", usage: { turns: 2 } },
	]);
	const strict = model.turns.find((turn) => taskOf(turn) === "no JSON");
	expect([strict.toolNames, strict.system.match(/You are strict|GUARDED/g)]).toEqual([["bash"], ["You are strict"]]);
	expect((await parent.send({ type: "get_session_stats" })).data.cost).toBeCloseTo(0.012);
	expect(copiesOn(box)).toEqual([]);
	applyAsTold(text);
	expect(readFileSync(join(laptop.project, "app.txt"), "utf8")).toBe("there\n");
	expect((await parent.delegate({ machine: "nowhere", task: "x" })).text).toMatch(/no machine called.*pi-fleet/);

	const aborted = endlessTask(laptop);
	const live = parent.next(({ partialResult }) => partialResult?.details.results[0].toolCalls[0]?.includes("half"));
	const result = parent.delegate({ task: aborted.task, machine: "box" });
	const [bash] = await Promise.all([aborted.running(), live]);
	await parent.send({ type: "abort" });
	expect((await result).details.results).toMatchObject([{ status: "aborted", changes: { patch: { fileCount: 1 } } }]);
	expect([isRunning(bash), copiesOn(box)]).toEqual([false, []]);

	await laptop.spawn("thrifty", { budget: 0.003 });
	const call = `call subagent ${JSON.stringify({ task: "run: sleep 600", machine: "box" })}`;
	expect(await laptop.client.prompt("thrifty", call)).toMatchObject({
		kind: "aborted",
		error: expect.stringContaining("budget"),
	});
	expect([(await laptop.client.status("thrifty")).cost, copiesOn(box)]).toEqual([0.004, []]);

	const settings = JSON.parse(readFileSync(join(laptop.home, ".pi/agent/settings.json"), "utf8"));
	laptop.write(".pi/agent/settings.json", JSON.stringify({ ...settings, piSubagents: { timeoutSeconds: 2 } }));
	expect((await parent.delegate({ task: "run: sleep 600", machine: "box" })).text).toContain("time limit of 2 s");
	await expect.poll(() => copiesOn(box), PATIENCE).toEqual([]);
});

test("kill -9 on either supervisor or on the parent ends a remote child, which is not run again", async () => {
	const { laptop, box, model } = await startMachines(undefined, { script: delegatingScript });
	makeDirty(laptop.project);
	const parent = startParent(laptop);
	for (const victim of [box, laptop, parent]) {
		const { task, running } = endlessTask(laptop);
		const result = parent.delegate({ task, machine: "box" }).catch(() => undefined);
		const bash = await running();
		await kill(victim.child?.pid ?? victim.supervisorPid());
		await expectGone(bash, box);
		if (victim === parent) break;
		expect(await result).toMatchObject({ isError: true, text: expect.stringContaining("link to box was lost") });
		await victim.client.list();
		await untilLinked(laptop, "box");
		expect(model.turns.filter((turn) => taskOf(turn) === task)).toHaveLength(1);
	}
});

test("an orderly end of either supervisor ends a child that has a machine, and its patch comes back first", async () => {
	const { laptop, box } = await startMachines(undefined, { script: delegatingScript });
	makeDirty(laptop.project);
	const parent = startParent(laptop);
	const shutDown = (machine) => machine.cli("shutdown");
	const terminate = (machine) => kill(machine.supervisorPid(), "SIGTERM");
	for (const [machine, end, ended, name] of [
		["box", shutDown, box, "box"],
		["box", terminate, laptop, "laptop"],
		["laptop", shutDown, laptop, "laptop"],
	]) {
		await Promise.all([laptop.client.list(), box.client.list()]);
		await untilLinked(laptop, "box");
		const { task, running } = endlessTask(laptop);
		const result = parent.delegate({ task: task.replace("echo half", "seq 400000"), machine });
		await running();
		const supervisor = ended.supervisorPid();
		await end(ended);
		expect((await result).details.results).toMatchObject([
			{
				status: "failed",
				error: expect.stringContaining(`The supervisor of ${name} was shut down`),
				changes: { patch: { insertions: 400_000 } },
			},
		]);
		await expect.poll(() => isRunning(supervisor), PATIENCE).toBe(false);
	}
});

test("a slow hand-in outlasts a second shutdown and the stop of its parent, and no task starts meanwhile", async () => {
	const { laptop, box } = await startMachines(undefined, { script: delegatingScript });
	makeDirty(laptop.project);
	const { sessionFile } = await laptop.spawn("api");
	const lastResults = () =>
		readSession(sessionFile).findLast(({ message }) => message?.details).message.details.results;
	// The patch is taken once the child's processes are gone, and this job waits for its SIGKILL.
	const stubborn = "(trap '' TERM; exec setsid sleep 600) >/dev/null 2>&1 &";
	async function beginChild() {
		const { task, running } = endlessTask(laptop);
		const call = { task: task.replace("run:", `run: ${stubborn}`), machine: "box" };
		await laptop.client.submit("api", `call subagent ${JSON.stringify(call)}`);
		return running();
	}
	const handedIn = [{ changes: { patch: { fileCount: 1 } } }];

	await beginChild();
	await laptop.client.stop("api");
	expect(lastResults()).toMatchObject(handedIn);

	await laptop.client.resume("api");
	const latecomer = startParent(laptop);
	await latecomer.prompt("hello");
	const bash = await beginChild();
	const first = box.cli("shutdown");
	await expect.poll(() => isRunning(bash), PATIENCE).toBe(false);
	const [late, ...shutdowns] = await Promise.all([
		latecomer.delegate({ task: "late", machine: "box" }),
		first,
		box.cli("shutdown"),
	]);
	await laptop.client.wait("api");
	expect(lastResults()).toMatchObject(handedIn);
	expect(late.text).toContain("is shutting down, so the task did not start");
	expect(shutdowns.map(({ stdout }) => stdout)).toEqual(Array(2).fill("The supervisor has ended.\n"));
});

test("a local subagent's spend trips its instance's budget", async () => {
	const fleet = await startFleet({ script: delegatingScript });
	await fleet.cli("spawn", "--label", "thrifty", "--budget", "0.003");
	const { code, stderr } = await fleet.cli("prompt", "thrifty", 'call subagent {"task": "run: sleep 600"}');
	expect([code, stderr]).toEqual([1, expect.stringContaining("$0.004 of its $0.003 budget")]);
	expect(fleet.model.turns).toHaveLength(2);
});

test("what a worker sends back is only data", async () => {
	const usage = { input: "many", totalTokens: 5, cost: { total: -100 } };
	const { message } = ChildEvent.parse({ type: "message_end", message: { role: "assistant", content: 7, usage } });
	expect(message).toMatchObject({ content: [], usage: { input: 0, cost: { total: 0 } } });
	expect(ChildEvent.safeParse({ type: "copy_removed", changes: {} }).success).toBe(false);

	const collector = new PatchCollector(10);
	await collector.take({ copyOf: "/project" });
	await collector.take({ notes: ["\x1b[2J"] });
	await collector.take({ patch: Buffer.from("diff --git") });
	await expect(collector.take({ patch: Buffer.from("!") })).rejects.toThrow("transfer limit");
	expect(await collector.finish()).toEqual({ root: "/project", notes: ["\\x1b[2J"], problem: expect.any(String) });
});

test("what an isolated child's patch leaves out is kept and named, and its Git LFS edits apply", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	const { project } = sandbox;
	makeRepository(project);
	git(project, "lfs", "install", "--local");
	makeDirty(project, { ".gitignore": "plans\n", ".gitattributes": "*.bin filter=lfs\n", "data.bin": "old\n" });
	const parent = startParent(sandbox);

	const { text } = await parent.delegate({
		isolate: true,
		tasks: [{ task: "run: mkdir plans; echo next > plans/next.md" }, { task: "run: echo new >> data.bin" }],
	});

	expect(text).not.toContain("changed no file");
	expect(readTree(text.match(/kept for 30 days in (.*): plans\//)[1])).toEqual({ "plans/next.md": "next\n" });
	applyAsTold(text);
	expect(readTree(project)["data.bin"]).toBe("old\nnew\n");
});

test("an isolated child cannot write or edit its parent's files, however it spells their path", async () => {
	const calls = [];
	function script(turn) {
		if (taskOf(turn) !== "write" || turn.textsOf("tool").length > 0) return delegatingScript(turn);
		for (const { name, args } of calls) turn.beginToolCall(name)(JSON.stringify(args));
		turn.finish();
	}
	const sandbox = await startSandbox({ script });
	const { project, home, model } = sandbox;
	makeDirty(project);
	symlinkSync(join(project, "new.txt"), join(project, "link"));
	const file = join(project, "app.txt");
	const spellings = [file, `@${file}`, `file://${file}`, file.replace(home, "~"), join(project, "a/b/new"), "link"];
	calls.push(...[...spellings, "own.txt"].map((path) => ({ name: "write", args: { path, content: "child\n" } })), {
		name: "edit",
		args: { path: file, edits: [{ oldText: "dirty", newText: "child" }] },
	});
	const before = readTree(project);

	const { text } = await startParent(sandbox).delegate({ task: "write", isolate: true });

	const results = model.turns.findLast((turn) => taskOf(turn) === "write").textsOf("tool");
	expect(results.filter((result) => result.includes("you work in a copy"))).toHaveLength(spellings.length + 1);
	expect([readTree(project), text]).toEqual([before, expect.stringContaining("own.txt | +1 -0")]);
});
