import { join } from "node:path";
import { expect, test } from "vitest";
import { Journal } from "../../state/journal.ts";
import { startFleet } from "../support/fleet.ts";
import { delegatingScript, taskOf } from "../support/pi-parent.ts";

/** Gives scripted/main other properties, and Pi other settings. */
function configurePi(fleet, model, settings = {}) {
	const { provider } = fleet.model;
	const scripted = { ...provider, models: [{ ...provider.models[0], ...model }] };
	fleet.write(".pi/agent/models.json", JSON.stringify({ providers: { scripted } }));
	const defaults = { defaultProvider: "scripted", defaultModel: "main" };
	fleet.write(".pi/agent/settings.json", JSON.stringify({ ...defaults, ...settings }));
}

const withExtension = (fleet, body) => ["-e", fleet.write("extension.js", `export default (pi) => { ${body} };`)];

async function untilEvent(events, matches) {
	for await (const { event } of events) if (matches(event)) return event;
}

test.each([
	{ story: "under the budget Pi compacts", budget: 1, compacts: true },
	{ story: "at the budget Pi does not compact, and the answer stands", budget: 0.01, compacts: false },
])("$story", async ({ budget, compacts }) => {
	const fleet = await startFleet();
	configurePi(fleet, { contextWindow: 40_000 }, { compaction: { keepRecentTokens: 1 } });
	await fleet.spawn("api", { budget });
	await fleet.client.prompt("api", "first");
	fleet.model.script = (turn) => {
		turn.usage = { prompt_tokens: 30_000, completion_tokens: 100 };
		turn.reply("done");
	};
	expect(await fleet.client.prompt("api", "second")).toMatchObject({ kind: "answered", text: "done" });
	expect(fleet.model.turns.length > 2).toBe(compacts);
});

test("cache warming is counted, and ends at the budget", async () => {
	const fleet = await startFleet({
		script(turn) {
			turn.usage = { prompt_tokens: 10_000, completion_tokens: 0 };
			turn.reply("done");
		},
	});
	// Pi refreshes a cache ten seconds before it expires, and gives up if the first answer has not arrived by then.
	configurePi(fleet, { promptCache: { short: 15 }, cost: { input: 100, output: 1, cacheRead: 1, cacheWrite: 100 } });
	const args = withExtension(fleet, `pi.on("cache_warming_decision", (e, ctx) => ctx.ui.notify("wants " + e.action));`);
	await fleet.spawn("api", { budget: 1.5, args });
	const events = await fleet.client.events("api");
	await fleet.client.prompt("api", "hello");
	let decisions = 0;
	await untilEvent(events, ({ message }) => message === "wants warm" && ++decisions === 2);

	await fleet.client.resume("api", { budget: 2.5 });
	await fleet.client.prompt("api", "again");
	expect(fleet.model.turns.map(({ prompt }) => prompt)).toEqual(["hello", "hello", "again"]);
	expect((await fleet.client.status("api")).cost).toBe(3);
});

test("the summary of a branch is counted, and refused at the budget", async () => {
	const fleet = await startFleet();
	const args = withExtension(
		fleet,
		`pi.registerCommand("twice", { handler: async (_, ctx) => {
			const [first, second] = ctx.sessionManager.getEntries().filter(({ message }) => message?.role === "assistant");
			for (const { id } of [first, second])
				ctx.ui.notify("cancelled: " + (await ctx.navigateTree(id, { summarize: true })).cancelled);
		} });`,
	);
	await fleet.spawn("api", { budget: 0.005, args });
	await fleet.client.prompt("api", "one");
	await fleet.client.prompt("api", "two");
	expect((await fleet.client.prompt("api", "/twice")).text).toBe("cancelled: false\ncancelled: true");
	expect(fleet.model.turns).toHaveLength(3);
	expect((await fleet.client.status("api")).cost).toBe(0.006);
});

test("a handoff that is read in parts stops at the budget, and leaves the session as it is", async () => {
	const fleet = await startFleet({ script: (turn) => turn.reply("noted") });
	configurePi(fleet, { contextWindow: 20_000 }, { compaction: { enabled: false } });
	const { sessionId } = await fleet.spawn("api", { budget: 0.005 });
	await fleet.client.prompt("api", "word ".repeat(60_000));
	expect(await fleet.client.prompt("api", "/handoff finish")).toMatchObject({
		kind: "failed",
		error: expect.stringContaining("The handoff stopped at the budget."),
	});
	expect(fleet.model.turns).toHaveLength(3);
	expect(await fleet.client.status("api")).toMatchObject({ cost: 0.006, sessionId });
});

test.each(["abort", "stop"])("an answer that %s cuts short before its usage arrives is estimated", async (method) => {
	const fleet = await startFleet();
	await fleet.spawn("api");
	await fleet.client.prompt("api", "first");
	const events = await fleet.client.events("api");
	await fleet.client.submit("api", "hold");
	(await fleet.model.nextTurn("hold")).say("word".repeat(1000));
	await untilEvent(events, (event) => event.assistantMessageEvent?.type === "text_delta");
	await fleet.client[method]("api");
	// The first turn, then its 1,100 tokens as input at $1 a million, and 1,000 of output at $10.
	expect((await fleet.client.status("api")).cost).toBeCloseTo(0.002 + 0.0011 + 0.01, 4);
});

test("so is the answer of a subagent", async () => {
	const script = (turn) => (taskOf(turn) ? turn.say("word".repeat(1000)) : delegatingScript(turn));
	const fleet = await startFleet({ script });
	await fleet.spawn("api");
	const events = await fleet.client.events("api");
	await fleet.client.submit("api", 'call subagent {"task":"write"}');
	await untilEvent(events, (event) => event.partialResult?.details.results[0].output);
	await fleet.client.abort("api");
	expect((await fleet.client.status("api")).cost).toBeCloseTo(0.002 + 0.01, 2.5);
});

test("the cost is marked while the model is paid for by a subscription", async () => {
	const fleet = await startFleet();
	const login = { type: "oauth", access: "a", refresh: "r", expires: Date.now() + 3_600_000 };
	fleet.write(".pi/agent/auth.json", JSON.stringify({ anthropic: login }));
	const { id } = await fleet.spawn("api", { model: "anthropic/claude-sonnet-5-5" });
	const stored = async () => {
		await fleet.client.stop("api");
		return new Journal(join(fleet.stateDir, "instances", id)).progress().conversation.subscription;
	};
	expect(await stored()).toBe(true);
	expect((await fleet.cli("status", "api")).stdout).toContain("$0.00 (sub)");
	await fleet.client.resume("api");
	await fleet.client.rpc("api", { type: "set_model", provider: "scripted", modelId: "main" });
	expect(await stored()).toBeUndefined();
});

test("the outcome at the budget names all that was spent, with the digits that show the overshoot", async () => {
	const fleet = await startFleet({ script: delegatingScript });
	await fleet.spawn("api", { budget: 0.0039 });
	const events = await fleet.client.events("api");
	const outcome = fleet.client.prompt("api", 'call subagent {"tasks":[{"task":"hold a"},{"task":"hold b"}]}');
	const [first, second] = await Promise.all(
		["hold a", "hold b"].map((task) => fleet.model.nextTurn((turn) => taskOf(turn) === task)),
	);
	second.say("word".repeat(1000));
	await untilEvent(events, (event) => event.partialResult?.details.results[1].output);
	first.reply("done");
	const { error } = await outcome;
	const { cost } = await fleet.client.status("api");
	expect(cost).toBeGreaterThan(0.014);
	expect(error).toBe(`It has spent $${cost.toFixed(3)} of its $0.004 budget.`);

	await fleet.client.resume("api", { budget: cost - 0.00001 });
	const refusal = await fleet.client.prompt("api", "more").catch(({ message }) => message);
	expect(new Set(refusal.match(/\$[\d.]+/g)).size).toBe(2);
});
