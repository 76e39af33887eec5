import { describe, expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { addHostedProviders, HOSTED_MODELS } from "../support/hosted-providers.ts";
import { startMachines } from "../support/machines.ts";
import { delegatingScript, taskOf } from "../support/pi-parent.ts";

const isHandoff = (turn) => turn.system.startsWith("You write handoff briefs");
const script = (turn) => (isHandoff(turn) ? turn.reply("use a lock") : delegatingScript(turn));
const answered = (text) => ({ kind: "answered", text });

/** Leaves the instance in a signed turn of two parallel calls, of which one has ended and one never will. */
async function beginParallelCalls({ client, model }, address) {
	const events = await client.events(address);
	await client.submit(address, "hold for two calls");
	const turn = await model.nextTurn("hold for two calls");
	turn.say("Running both.");
	for (const command of ["echo quick", "echo begun; exec sleep 600"])
		turn.beginToolCall("bash")(JSON.stringify({ command }));
	turn.finish();
	const seen = new Set();
	for await (const { event } of events) {
		if (event.type === "tool_execution_end") seen.add("quick");
		if (JSON.stringify(event.partialResult ?? "").includes("begun")) seen.add("slow");
		if (seen.size === 2) return;
	}
}

describe.each(HOSTED_MODELS)("$protocol", ({ model: id, triesWhenLimited }) => {
	test("a prompt, a subagent, a handoff, a rate limit and a budget", async () => {
		const fleet = await startFleet({ script });
		const { client, model } = fleet;
		addHostedProviders(fleet);
		await fleet.spawn("api", { model: id, thinking: "high" });
		const cost = async () => (await client.status("api")).cost;

		expect(await client.prompt("api", "hello")).toMatchObject(answered("echo: hello"));
		const price = await cost();
		const requestsPaidFor = async () => Number(((await cost()) / price).toFixed(3));
		expect(price).toBeGreaterThan(0);

		expect(await client.prompt("api", 'call subagent {"task": "run: echo deep"}')).toMatchObject(
			answered("ran: ran: deep"),
		);
		expect(model.turns.filter(taskOf).map(({ request }) => request.model)).toEqual(Array(2).fill(id.split("/")[1]));
		expect(await requestsPaidFor()).toBe(5);

		expect(await client.prompt("api", "/handoff ship it")).toMatchObject(
			answered(expect.stringMatching(/use a lock.*ship it$/s)),
		);
		expect(await client.status("api")).toMatchObject({ model: id, thinking: "high" });
		expect(await requestsPaidFor()).toBe(7);

		const limited = model.turns.length;
		model.script = (turn) => turn.rateLimit(1);
		expect(await client.prompt("api", "again")).toMatchObject({
			kind: "failed",
			error: expect.stringContaining("429"),
		});
		expect(model.turns.length - limited).toBe(triesWhenLimited);
		model.script = script;
		const refused = client.prompt("api", "hold for a refusal");
		(await model.nextTurn("for a refusal")).fail(401, "That key is wrong.");
		expect(await refused).toMatchObject({ kind: "failed", error: expect.stringContaining("That key is wrong.") });
		expect(await requestsPaidFor()).toBe(7);

		await client.resume("api", { budget: 7.5 * price });
		const sent = model.turns.length;
		expect(await client.prompt("api", "run: echo over")).toMatchObject({
			kind: "aborted",
			error: expect.stringContaining("budget"),
		});
		expect([model.turns.length - sent, await requestsPaidFor()]).toEqual([1, 8]);
		await client.resume("api", { budget: 100 * price });
		expect(await client.prompt("api", "run: echo again")).toMatchObject(answered("ran: again"));
		expect(model.refusals).toEqual([]);
	});
});

test("on each protocol, a turn with calls running is cloned, cloned to the next protocol, and moved", async () => {
	const { laptop, box, model } = await startMachines(undefined, { script });
	const { client } = laptop;
	for (const machine of [laptop, box]) addHostedProviders(machine);
	makeRepository(laptop.project, { "app.txt": "one\n" });

	for (const [index, { model: id }] of HOSTED_MODELS.entries()) {
		const source = await laptop.spawn(`source${index}`, { model: id, thinking: "high" });
		await beginParallelCalls(laptop, source.address);
		const copies = {
			same: () => client.clone(source.address),
			other: () => client.clone(source.address, { model: HOSTED_MODELS.at(index - 1).model }),
			moved: () => client.move(source.address, "box", { now: true }),
		};
		for (const [name, copy] of Object.entries(copies)) {
			const { address } = await copy();
			const word = `${name}${index}`;
			expect(await client.prompt(address, `run: echo ${word}`), word).toMatchObject(answered(`ran: ${word}`));
			const first = await model.nextTurn(word);
			expect([first.textsOf("assistant"), first.textsOf("tool").length], word).toEqual([["Running both."], 2]);
			const replaysSignature = /"(signature|encrypted_content|thoughtSignature)":/.test(first.body);
			expect(replaysSignature, word).toBe(name !== "other");
			await client.stop(address);
		}
	}
	expect(model.refusals).toEqual([]);
}, 240_000);
