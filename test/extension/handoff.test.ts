import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { echoScript } from "../../demo/scripted-model.ts";
import { readSession, startFleet } from "../support/fleet.ts";
import { startParent } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

const isDistilling = (turn) => turn.system.startsWith("You write handoff briefs");

async function start(distiller) {
	const sandbox = await startSandbox({ script: (turn) => (isDistilling(turn) ? distiller(turn) : echoScript(turn)) });
	const state = async (parent) => (await parent.send({ type: "get_state" })).data;
	return { ...sandbox, state, distillations: () => sandbox.model.turns.filter(isDistilling) };
}

test("a linked session starts on a brief of the active branch, with the same model, and the cost is counted", async () => {
	const sandbox = await start((turn) => turn.reply("## Decisions\nuse a lock"));
	const parent = startParent(sandbox);
	await parent.send({ type: "set_model", provider: "scripted", modelId: "small" });
	await parent.prompt("kept idea");
	await parent.prompt("abandoned idea");
	const { messages } = (await parent.send({ type: "get_fork_messages" })).data;
	await parent.send({ type: "fork", entryId: messages.at(-1).entryId });
	const before = await sandbox.state(parent);
	const oldText = readFileSync(before.sessionFile, "utf8");

	const response = await parent.send({ type: "prompt", message: "/handoff ship it" });
	const [asked] = sandbox.distillations();
	expect(asked.prompt).toMatch(/kept idea.*ship it/s);
	expect(asked.prompt).not.toContain("abandoned");
	const first = sandbox.model.turns.at(-1);
	expect(first.textsOf("user", "assistant")).toEqual([expect.stringMatching(/use a lock.*ship it$/s)]);
	expect(first.request.model).toBe("small");
	const types = parent.events.slice(0, parent.events.indexOf(response)).map(({ type }) => type);
	expect(types.filter((type) => type === "agent_settled")).toHaveLength(3);

	const after = await sandbox.state(parent);
	expect(JSON.parse(readFileSync(after.sessionFile, "utf8").split("\n")[0]).parentSession).toBe(before.sessionFile);
	const added = readFileSync(before.sessionFile, "utf8").replace(oldText, "");
	expect(JSON.parse(added)).toMatchObject({ type: "usage", kind: "handoff", usage: { input: 1000 } });
	expect(parent.events.filter(({ entry }) => entry?.kind === "handoff")).toHaveLength(1);
});

test("a failed handoff shows its cause, and the old session stays active", async () => {
	let distiller = (turn) => turn.reply(" \n ");
	const sandbox = await start((turn) => distiller(turn));
	const parent = startParent(sandbox);
	async function failureOf(message) {
		await parent.send({ type: "prompt", message });
		const { notifyType, message: text } = parent.notices().at(-1);
		return `${notifyType}: ${text}`;
	}
	const { sessionId } = await sandbox.state(parent);
	expect(await failureOf("/handoff go")).toMatch(/^error: There is no conversation/);
	await parent.prompt("hello");
	expect(await failureOf("/handoff  ")).toMatch(/^error: A handoff needs a goal/);
	expect(await failureOf("/fleet nonsense")).toMatch(/^error: Usage: .*\/fleet handoff/);
	expect(await failureOf("/handoff go")).toMatch(/^error: .*empty brief/);
	distiller = (turn) => turn.fail(500, "the disks are on fire");
	expect(await failureOf("/handoff go")).toMatch(/^error: .*disks are on fire/);
	expect((await sandbox.state(parent)).sessionId).toBe(sessionId);
});

test("a conversation longer than the window is read in parts, and none is lost", async () => {
	const facts = (text) => [...new Set(text.match(/FACT-\d+/g))];
	const sandbox = await start((turn) => {
		if (turn.prompt.length > 8000) turn.fail(400, "This model's maximum context length is 8000 tokens.");
		else turn.reply(facts(turn.prompt).join(" "));
	});
	const models = [{ id: "main", contextWindow: 8000 }];
	sandbox.write(
		".pi/agent/models.json",
		JSON.stringify({ providers: { scripted: { ...sandbox.model.provider, models } } }),
	);
	const parent = startParent(sandbox);
	await parent.send({ type: "set_auto_compaction", enabled: false });
	const conversation = Array.from({ length: 20 }, (_, n) => `FACT-${n} ${"filler ".repeat(200)}`).join("\n");
	await parent.prompt(conversation);

	await parent.prompt("/handoff finish");
	expect(facts(sandbox.model.turns.at(-1).prompt)).toEqual(facts(conversation));
	expect(sandbox.distillations().length).toBeGreaterThan(5);
});

test("in an instance, abort stops a handoff, and `prompt` prints the new session's answer", async () => {
	let asked = Promise.withResolvers();
	const fleet = await startFleet({ script: (turn) => (isDistilling(turn) ? asked.resolve(turn) : echoScript(turn)) });
	await fleet.spawn("api");
	await fleet.client.prompt("api", "hello");
	const before = await fleet.client.status("api");

	const outcome = fleet.client.prompt("api", "/handoff never mind");
	const unanswered = await asked.promise;
	await fleet.client.abort("api");
	await unanswered.closed;
	expect(await outcome).toMatchObject({ kind: "aborted" });
	expect((await fleet.client.status("api")).sessionId).toBe(before.sessionId);

	asked = Promise.withResolvers();
	const printed = fleet.cli("prompt", "api", "/handoff ship it");
	(await asked.promise).reply("use a lock");
	expect(await printed).toMatchObject({ code: 0, stdout: expect.stringMatching(/^echo: .*use a lock.*ship it\n$/s) });
	const after = await fleet.client.status("api");
	expect(readSession(after.sessionFile)[0]).toMatchObject({ id: after.sessionId, parentSession: before.sessionFile });
	expect([before.cost, after.cost]).toEqual([0.002, 0.006]);
});
