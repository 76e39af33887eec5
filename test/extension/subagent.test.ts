import { readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { agentFile, delegatingScript, startParent, taskOf } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

async function start(options = {}) {
	const sandbox = await startSandbox({ script: delegatingScript });
	const childTurn = (task) => sandbox.model.nextTurn((turn) => taskOf(turn)?.startsWith(task));
	const childTurns = () => sandbox.model.turns.filter(taskOf);
	return { ...sandbox, childTurn, childTurns, parent: startParent(sandbox, options) };
}

test("a task runs in a fresh Pi with the agent's prompt and tools, and its spend is counted once, as it happens", async () => {
	const { parent, childTurn, write, project } = await start();
	write(".pi/agent/agents/a.md", agentFile("auditor", "tools: Read, Bash\nclass: review\nstrictness: high"));

	const result = parent.delegate({ agent: "auditor", task: "hold", thinking: "low" });
	const first = await childTurn("hold");
	expect(first.toolNames).toEqual(["read", "bash"]);
	expect(first.system).toMatch(/Delegated work.*do exactly the task.*This is a review.*You are auditor\./s);
	expect(first.prompt).toMatch(/^## Specialist\nauditor.*Execution Context.*Response Expectations.*Assigned Task/s);

	const counted = parent.next(({ type }) => type === "entry_appended");
	const answered = childTurn("hold");
	first.callTool("bash", { command: "pwd; echo private-detail" });
	expect((await counted).entry).toMatchObject({ type: "usage", kind: "subagent", model: "main", note: "auditor" });
	expect((await answered).toolResult).toContain(project);

	const { text, details, isError } = await result;
	expect([text, isError]).toEqual([`ran: ${project}\nprivate-detail`, false]);
	expect(details.results[0]).toMatchObject({
		status: "done",
		model: "scripted/main",
		modelFrom: "parent",
		thinking: "low",
		thinkingFrom: "call",
		toolCalls: ["bash pwd; echo private-detail"],
		usage: { turns: 2, input: 2000, output: 200, contextTokens: 1100, cost: expect.closeTo(0.004) },
	});
	expect((await parent.send({ type: "get_session_stats" })).data.cost).toBeCloseTo(0.008);
});

test("a chain passes answers on unchanged, and a failure stops it but keeps what came before", async () => {
	const { parent, childTurn, childTurns, project } = await start();
	const awkward = `$$ $& $' {previous} \u2028 ${"日本語 line\n".repeat(20_000)}`;

	const whole = parent.delegate({ chain: [{ task: "hold" }, { task: "hold <{previous}>" }] });
	(await childTurn("hold")).reply(awkward);
	const second = await childTurn("hold <");
	expect(taskOf(second) === `hold <${awkward}>`).toBe(true);
	expect(second.prompt).toContain(`Package root: ${PACKAGE_ROOT}\n`);
	second.reply("the end");
	const { text, details } = await whole;
	expect(text).toBe("the end");
	rmSync(dirname(details.results[0].outputFile), { recursive: true });

	// The second step's process is up before the first step writes the file.
	const broken = parent.delegate({
		chain: [
			{ task: `run: sleep 1.5; echo NEW-RULE | tee ${project}/AGENTS.md` },
			{ task: "hold 2" },
			{ task: "never" },
		],
	});
	const failing = await childTurn("hold 2");
	expect(failing.system).toContain("NEW-RULE");
	failing.fail(400, "no such luck");
	expect(await broken).toMatchObject({
		isError: true,
		text: expect.stringMatching(/1\/3 done, 1 failed, 1 skipped.*ran: NEW-RULE.*no such luck/s),
	});
	expect(childTurns().map(taskOf)).not.toContain("never");
});

test("parallel tasks report long answers and failures side by side", async () => {
	const { parent, childTurn } = await start();
	const odd = ["--help", "@missing.txt", "/implement x"];
	const tasks = ["hold big", "hold wide", "hold broken", "run: kill -9 $PPID", "hold cut", ...odd];
	const result = parent.delegate({ tasks: tasks.map((task) => ({ task })) });
	const answers = ["line of text\n".repeat(400_000), "é".repeat(1_000_000)];
	(await childTurn("hold big")).reply(answers[0]);
	(await childTurn("hold wide")).reply(answers[1]);
	(await childTurn("hold broken")).fail(400, "quota exhausted");
	const cut = await childTurn("hold cut");
	cut.say("half an ans");
	cut.finish("length");

	const { text, details, isError } = await result;
	expect(isError).toBe(false);
	expect(text.length).toBeLessThan(20_000);
	expect(text).toMatch(/5\/8 done, 3 failed.*line of text.*éé.*quota exhausted.*killed by SIGKILL.*cut off.*half an/s);
	for (const task of odd) expect(text).toContain(`echo: ${task}`);
	for (const [index, answer] of answers.entries()) {
		const { outputFile } = details.results[index];
		expect(text).toContain(outputFile);
		expect(readFileSync(outputFile, "utf8") === answer).toBe(true);
		expect(statSync(outputFile).mode & 0o777).toBe(0o600);
		rmSync(dirname(outputFile), { recursive: true });
	}
});

test("concurrent calls share the limit", async () => {
	const { parent, model, childTurn, childTurns, write } = await start();
	await parent.send({ type: "get_state" });
	write(".pi/agent/settings.json", JSON.stringify({ piSubagents: { maxConcurrency: 2 } }));
	const run = parent.prompt("hold parent");
	const turn = await model.nextTurn("hold parent");
	turn.beginToolCall("subagent")(JSON.stringify({ tasks: [{ task: "hold 1" }, { task: "hold 2" }] }));
	turn.beginToolCall("subagent")(JSON.stringify({ task: "hold 3" }));
	const waiting = parent.next((event) => event.partialResult?.content[0].text === "0/1 done, 1 queued");
	turn.finish();

	const [one, two] = await Promise.all([childTurn("hold 1"), childTurn("hold 2"), waiting]);
	two.callTool("bash", { command: "sleep 1" });
	await childTurn("hold 2");
	expect(childTurns().slice(0, 3).map(taskOf)).not.toContain("hold 3");
	(await childTurn("hold 3")).reply("three");
	one.reply("one");
	expect((await run).filter(({ type }) => type === "tool_execution_end").map(({ isError }) => isError)).toEqual([
		false,
		false,
	]);
});

test("a call with anything wrong in it starts nothing", async () => {
	const { parent, childTurns } = await start();
	const good = { task: "fine" };
	const cases = [
		[{}, "exactly one"],
		[{ task: "a", tasks: [good] }, "exactly one"],
		[{ tasks: Array(9).fill(good) }, "at most 8"],
		[{ tasks: [good, { task: " " }] }, "Task 2 is empty"],
		[{ tasks: [good, { task: "a", agent: "nobody" }] }, "general, planner, reviewer, scout, worker"],
		[{ chain: [good, { task: "a", cwd: "missing" }] }, "missing is not a directory"],
		[{ chain: [good, { task: "a", model: "scripted/mai" }] }, "not available"],
		[{ chain: [good, { task: "a", thinking: "ultra" }] }, "not a thinking level"],
		[{ chain: [{ task: "{previous}" }] }, "first step"],
	];
	for (const [call, reason] of cases) {
		expect(await parent.delegate(call)).toMatchObject({ isError: true, text: expect.stringContaining(reason) });
	}
	expect(childTurns()).toEqual([]);
});

test("the model is the pin, the item, the call, a preferred one or the parent's, within allowedModels", async () => {
	const { parent, write, childTurns, home } = await start({ args: ["--thinking", "high"] });
	write(".pi/agent/agents/pinned.md", agentFile("pinned", "model: small"));
	write(".pi/agent/agents/thrifty.md", agentFile("thrifty", "model: haiku\npreferred_models: [gone, small]"));
	const choices = ({ details }) =>
		details.results.map((r) => `${r.model} ${r.modelFrom} ${r.thinking} ${r.thinkingFrom}`);

	const tasks = [
		{ task: "a", agent: "pinned", model: "main" },
		{ task: "b", model: "scripted/small", cwd: home },
		{ task: "c", agent: "thrifty", thinking: "low" },
	];
	expect(choices(await parent.delegate({ tasks, model: "main" }))).toEqual([
		"scripted/small agent off parent",
		"scripted/small item off parent",
		"scripted/main call low item",
	]);
	const sent = Object.fromEntries(childTurns().map((turn) => [taskOf(turn), turn]));
	expect([sent.a.request.model, sent.c.request.model, sent.c.request.reasoning_effort]).toEqual([
		"small",
		"main",
		"low",
	]);
	expect(sent.b.system).not.toContain(join(home, "project"));
	expect(choices(await parent.delegate({ agent: "thrifty", task: "d" }))).toEqual([
		"scripted/small preferred off parent",
	]);

	write(".pi/agent/settings.json", '\ufeff{\r\n"PiSubagents": {"allowed_models": " Scripted/Main "}}');
	expect(choices(await parent.delegate({ agent: "thrifty", task: "e" }))).toEqual(["scripted/main parent high parent"]);
	expect((await parent.delegate({ agent: "pinned", task: "f" })).text).toContain("not in piSubagents.allowedModels");
	expect((await parent.call("subagent_list", { includeModels: true })).details.models).toEqual(["scripted/main"]);
	write(".pi/agent/settings.json", '{"piSubagents": {"allowedModels": ["small"]}}');
	expect((await parent.delegate({ task: "g" })).text).toContain(`parent's model "scripted/main" is not in`);
});

test("a child gets one turn to repair its answer", async () => {
	const { parent, childTurn, childTurns, write } = await start();
	const schema = "output_schema:\n  type: object\n  required: [count]\nsystem_prompt: replace\ntools: []";
	write(".pi/agent/agents/counter.md", agentFile("counter", schema));
	const result = parent.delegate({
		tasks: [
			{ agent: "counter", task: "hold json" },
			{ agent: "scout", task: "hold stubborn" },
		],
	});
	const first = await childTurn("hold json");
	expect([first.toolNames, first.system.startsWith("# Delegated work")]).toEqual([[], true]);
	first.reply('{"total": 3}');
	const repair = await childTurn("hold json");
	expect(repair.textsOf("assistant")).toEqual(['{"total": 3}']);
	expect(repair.prompt).toMatch(/required form: .*count/);
	repair.reply('```json\n{"count": 3}\n```');
	(await childTurn("hold stubborn")).reply("the findings");
	(await childTurn("hold stubborn")).reply("sorry");

	const { text, details } = await result;
	expect(details.results).toMatchObject([
		{ status: "done", contract: "repaired" },
		{ status: "failed", contract: "failed", output: expect.stringMatching(/^the findings.*sorry$/s) },
	]);
	expect(text).toContain("Output contract failed: missing sections: Files Retrieved, Key Code");
	expect(childTurns().filter((turn) => taskOf(turn) === "hold stubborn")).toHaveLength(2);
});

test("nothing below a subagent can delegate", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	const settings = JSON.parse(readFileSync(join(sandbox.agentDir, "settings.json"), "utf8"));
	sandbox.write(".pi/agent/settings.json", JSON.stringify({ ...settings, packages: [PACKAGE_ROOT] }));
	const parent = startParent(sandbox, { load: [] });
	const tasks = [{ task: 'call subagent {"task": "deeper"}' }, { task: "run: echo $PI_FLEET_SUBAGENT_DEPTH" }];
	expect((await parent.delegate({ tasks })).text).toMatch(/cannot delegate.*report back.*ran: 1/s);
	expect(sandbox.model.turns.find(taskOf).toolNames).toEqual(["read", "bash", "edit", "write"]);

	const env = { PI_FLEET_SUBAGENT_DEPTH: "1" };
	const grandchild = startParent(sandbox, { load: [], env, args: ["--tools", "subagent,subagent_list"] });
	expect((await grandchild.delegate({ task: "deeper" })).text).toContain("report back");
	expect((await grandchild.call("subagent_list", {})).text).toContain("report back");
});
