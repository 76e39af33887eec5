import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { agentFile } from "../support/pi-parent.ts";

test("escapes, line breaks and shell syntax in labels, titles and answers are shown as text", async () => {
	const fleet = await startFleet();
	const hostile = "\x1b]0;owned\x07\x9b2J\n$(touch pwned)\r";
	const { id } = await fleet.spawnExtended(hostile);
	const outputs = [await fleet.cli("prompt", id, hostile)];
	await fleet.client.submit(id, `/confirm ${hostile}`);
	await fleet.until(id, ({ activity }) => activity === "waiting");
	for (const args of [
		["list"],
		["status", id],
		["inbox"],
		["logs", id],
		["fork", id],
		["rm", id],
		["list", "--json"],
	]) {
		outputs.push(await fleet.cli(...args));
	}

	for (const { stdout, stderr } of outputs) {
		expect(stdout + stderr).toContain("$(touch pwned)");
		expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]/u);
	}
	expect(outputs[1].stdout.trim().split("\n")).toHaveLength(2);
	expect(JSON.parse(outputs.at(-1).stdout).instances[0].label).toBe(hostile);
	expect(existsSync(join(fleet.project, "pwned"))).toBe(false);
});

test("several instances are prompted, awaited, aborted and stopped with one result each, and outcomes show unread", async () => {
	const fleet = await startFleet();
	await Promise.all([fleet.spawn("a"), fleet.spawn("b")]);
	expect((await fleet.cli("prompt", "a,b", "hi")).stdout).toBe("== a ==\necho: hi\n== b ==\necho: hi\n");
	expect(await fleet.json("prompt", "a, nobody", "hi")).toMatchObject({
		ok: false,
		results: [
			{ target: "a", outcome: { text: "echo: hi" } },
			{ target: "nobody", code: "unknown_instance" },
		],
	});

	await fleet.client.submit("a", "hold a");
	await fleet.client.submit("b", "hold b");
	const first = fleet.json("wait", "a,b", "--any");
	(await fleet.model.nextTurn("hold b")).reply("b was quicker");
	expect(await first).toMatchObject({ instance: { label: "b" }, outcome: { text: "b was quicker" } });
	expect(await fleet.json("abort", "--all")).toMatchObject({ results: [{ target: "a", ok: true }] });

	const { stdout } = await fleet.cli("list");
	expect([stdout.match(/^a .*/m)[0], stdout.match(/^b .*/m)[0]]).toEqual([
		expect.stringContaining("aborted*"),
		expect.stringContaining("answered "),
	]);
	expect((await fleet.cli("inbox")).stdout).toMatch(/UNREAD.*\na +aborted\*/);
	await fleet.cli("logs", "a");
	expect((await fleet.json("inbox")).unread).toEqual([]);
	expect((await fleet.json("stop", "--all")).instances).toMatchObject([{ status: "stopped" }, { status: "stopped" }]);
});

test("wrong usage exits 2 with one message, and starts no supervisor", async () => {
	const fleet = await startFleet();
	for (const args of [
		["dance"],
		["status"],
		["stop"],
		["spawn", "--budget", "lots"],
		["prompt", "a", " "],
		["prompt", "a", "several", "words"],
		["clone", "a", "--no-workspace"],
	]) {
		expect([args, await fleet.cli(...args)]).toMatchObject([
			args,
			{ code: 2, stdout: "", stderr: expect.stringMatching(/^pi-fleet: /) },
		]);
	}
	expect(fleet.processes()).toEqual([]);
});

test("--agent gives an instance a role, but a project's role only with trust; an unpriced model's budget warns", async () => {
	const fleet = await startFleet();
	const models = [...fleet.model.provider.models, { id: "free" }];
	fleet.write(
		".pi/agent/models.json",
		JSON.stringify({ providers: { scripted: { ...fleet.model.provider, models } } }),
	);
	fleet.write(
		"project/.pi/agents/poet.md",
		agentFile("poet", "tools: Read, Grep\npreferred_models: absent, free", "Answer in verse."),
	);
	expect(await fleet.json("spawn", "--agent", "poet")).toMatchObject({
		ok: false,
		error: expect.stringContaining("does not trust"),
	});
	expect(await fleet.json("spawn", "--agent", "bard")).toMatchObject({ remedy: expect.stringContaining("reviewer") });

	fleet.write(".pi/agent/trust.json", JSON.stringify({ [fleet.project]: true }));
	const { stderr } = await fleet.cli("spawn", "--agent", "poet", "--budget", "1", "--prompt", "hello");
	expect(stderr).toContain("Pi knows no price for scripted/free");
	const turn = await fleet.model.nextTurn();
	expect([turn.request.model, turn.toolNames, turn.system.includes("Answer in verse.")]).toEqual([
		"free",
		["read", "grep"],
		true,
	]);
});
