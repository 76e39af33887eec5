import { once } from "node:events";
import { expect, test } from "vitest";
import {
	backgroundScript,
	childTurn,
	inBackground,
	resultsIn,
	resultTurn,
	subagentsOf,
	untilRemoved,
} from "../../support/background.ts";
import { kill, startFleet } from "../../support/fleet.ts";
import { runPi, startParent } from "../../support/pi-parent.ts";
import { requestTokens } from "../../support/request-tokens.ts";

const start = () => startFleet({ script: backgroundScript });
const fileOf = async (parent) => (await parent.send({ type: "get_state" })).data.sessionFile;
const settled = (parent) => parent.next(({ type }) => type === "agent_settled");

test("a call returns at once, results that end together wake the parent together, and their cost counts once", async () => {
	const fleet = await start();
	const { model } = fleet;
	const [plain, parent] = [startParent(fleet, { load: [] }), startParent(fleet)];
	await Promise.all([plain.prompt("plain"), parent.prompt("ours")]);
	const before = await model.nextTurn("ours");
	expect(before.toolNames).not.toContain("subagent_control");
	expect(requestTokens(before) - requestTokens(await model.nextTurn("plain"))).toBeLessThanOrEqual(450);

	const started = await parent.delegate({
		background: true,
		tasks: [{ task: "hold a" }, { task: "hold b", agent: "worker" }],
	});
	expect(started.text).toMatch(/- general-\w{4}: hold a\n- worker-\w{4}: hold b/);
	const [a, b] = await Promise.all([childTurn(model, "hold a"), childTurn(model, "hold b")]);
	expect(a.system).toContain("# Delegated work");
	expect(a.toolNames).toEqual(["read", "bash", "edit", "write"]);
	await expect
		.poll(() => parent.events.findLast(({ method }) => method === "setWidget")?.widgetLines)
		.toEqual([
			expect.stringMatching(/general-\w{4}: a request to scripted\/main .* hold a/),
			expect.stringMatching(/worker-\w{4}: a request/),
		]);

	const woken = settled(parent);
	a.reply("answer a");
	b.reply("answer b");
	expect((await resultTurn(model, "answer a")).toolNames).toContain("subagent_control");
	await woken;
	await untilRemoved(fleet);
	expect(resultsIn(await fileOf(parent))).toEqual([expect.stringMatching(/: done.*answer a.*: done.*answer b/s)]);
	// Four requests of the parent's, and one of each child's.
	expect((await parent.send({ type: "get_session_stats" })).data.cost).toBeCloseTo(0.012, 6);
	expect(parent.events.findLast(({ method }) => method === "setWidget").widgetLines).toBeUndefined();
});

test("a result arrives once across an abort, a reload, a compaction, and the death of the supervisor and of the child", async () => {
	const fleet = await start();
	const { model } = fleet;
	const reloader = fleet.write(
		"reload.cjs",
		'module.exports = (pi) => pi.registerCommand("again", { handler: (_, ctx) => ctx.reload() });',
	);
	fleet.write("project/.pi/settings.json", JSON.stringify({ compaction: { keepRecentTokens: 1 } }));
	const parent = startParent(fleet, { args: ["-e", reloader, "--approve"] });
	await parent.delegate({ background: true, tasks: [{ task: "hold a" }, { task: "hold b" }] });
	const [a] = await Promise.all([childTurn(model, "hold a"), childTurn(model, "hold b")]);

	parent.write({ type: "prompt", message: "hold parent" });
	await model.nextTurn("hold parent");
	a.reply("answer a");
	await parent.next(({ widgetLines }) => widgetLines?.[0].includes("result on its way"));
	await parent.send({ type: "clear_queue" });
	await parent.send({ type: "abort" });
	await resultTurn(model, "answer a");
	await expect.poll(async () => (await subagentsOf(fleet)).length, { timeout: 30_000 }).toBe(1);

	expect((await parent.send({ type: "compact" })).success).toBe(true);
	expect((await parent.send({ type: "prompt", message: "/again" })).success).toBe(true);
	const [b] = await subagentsOf(fleet);
	await fleet.killSupervisor();
	await kill(b.pid);
	(await model.nextTurn("cut off by a restart")).reply("answer b");
	expect((await resultTurn(model, "answer b")).toolNames).toContain("subagent_control");
	await untilRemoved(fleet);
	expect(resultsIn(await fileOf(parent))).toEqual([
		expect.stringMatching(/answer a$/),
		expect.stringMatching(/answer b$/),
	]);
});

test("after kill -9, `pi -c` gets the result, a fork of the session does not, and a later start does not get it again", async () => {
	const fleet = await start();
	const first = startParent(fleet);
	await first.delegate({ background: true, task: "hold on" });
	const file = await fileOf(first);
	const child = await childTurn(fleet.model, "hold on");
	await kill(first.child.pid);
	child.reply("the answer");
	await expect.poll(async () => (await subagentsOf(fleet))[0].status, { timeout: 30_000 }).toBe("stopped");
	await fleet.cli("shutdown");

	await runPi(fleet, ["--fork", file, "--session-dir", fleet.home, "-p", "in the fork"], "");
	const forked = await fleet.model.nextTurn("in the fork");
	expect(forked.body).not.toContain("the answer");
	expect(forked.body).toContain("report to the original");

	const second = startParent(fleet, { args: ["-c"] });
	await resultTurn(fleet.model, "the answer");
	// It dies with the result in its session, perhaps before the supervisor has heard so.
	second.child.kill("SIGKILL");
	await once(second.child, "close");
	expect((await runPi(fleet, ["-c", "-p", "third"], "")).stdout).toBe("echo: third\n");
	await untilRemoved(fleet);
	expect(resultsIn(file)).toEqual([expect.stringContaining("the answer")]);
});

test("`pi -p` waits for its child, and prints what it makes of the result", async () => {
	const fleet = await start();
	const running = runPi(fleet, ["-p", inBackground({ task: "hold on" })], "");
	const child = await childTurn(fleet.model, "hold on");
	await (await fleet.model.nextTurn(({ toolResult }) => toolResult?.startsWith("Started"))).closed;
	child.reply("the answer");
	expect(await running).toEqual({ stdout: "noted\n", stderr: "" });
	await resultTurn(fleet.model, "the answer");
	await untilRemoved(fleet);
});

test("a parent that answers each result with another child is woken only maxWakes times in a row", async () => {
	const fleet = await startFleet({
		script: (turn) =>
			turn.prompt.startsWith("## Background") && turn.toolResult === undefined
				? turn.callTool("subagent", { background: true, task: "more" })
				: turn.toolResult
					? turn.reply("started")
					: backgroundScript(turn),
	});
	fleet.write("project/.pi/settings.json", JSON.stringify({ piSubagents: { maxWakes: 1 } }));
	const parent = startParent(fleet, { args: ["--approve"] });
	const told = parent.next(({ message }) => `${message}`.includes("piSubagents.maxWakes"));
	await parent.delegate({ background: true, task: "more" });
	await told;
	await untilRemoved(fleet);
	expect(resultsIn(await fileOf(parent))).toHaveLength(2);
	expect(parent.events.filter(({ type }) => type === "agent_start")).toHaveLength(2);
});

test("a child that started while its call was streaming gets the task only if the call turns out as guessed", async () => {
	const fleet = await start();
	const parent = startParent(fleet);
	for (const [rest, isUsed] of [
		['hello"}', true],
		['hello","model":"scripted/small"}', false],
	]) {
		const run = parent.prompt(`hold ${isUsed}`);
		const turn = await fleet.model.nextTurn(`hold ${isUsed}`);
		const stream = turn.beginToolCall("subagent");
		stream('{"background":true,"task":"say ');
		await expect.poll(() => subagentsOf(fleet), { timeout: 30_000 }).toMatchObject([{ activity: "idle" }]);
		const [early] = await subagentsOf(fleet);
		const woken = resultTurn(fleet.model, "echo: say hello");
		stream(rest);
		turn.finish();
		await run;
		expect((await woken).prompt.includes(early.label)).toBe(isUsed);
		expect((await childTurn(fleet.model, "say hello")).request.model).toBe(isUsed ? "main" : "small");
		await untilRemoved(fleet);
	}
	expect(resultsIn(await fileOf(parent))).toHaveLength(2);
});
