import { expect, test } from "vitest";
import { GIB } from "../../protocol/limits.ts";
import { roomiest } from "../../supervisor/machines/placement.ts";
import { backgroundScript, childTurn, resultTurn, untilRemoved } from "../support/background.ts";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { startParent } from "../support/pi-parent.ts";

const machine = (name, { chosen = 0, ...room } = {}) => ({
	name,
	chosen,
	room: { cores: 8, load: 0, working: 0, freeBytes: 16 * GIB, ...room },
});

test.each([
	{ story: "idle cores win", loser: { load: 6 }, winner: { cores: 4 } },
	{
		story: "instances that wait for a model count, though they add no load",
		loser: { working: 6 },
		winner: { load: 2 },
	},
	{ story: "a choice just made counts", loser: { chosen: 1 }, winner: {} },
	{ story: "memory limits what many cores can take", loser: { cores: 64, freeBytes: GIB }, winner: {} },
	{ story: "a busy machine beats one without memory", loser: { freeBytes: 1e6 }, winner: { load: 20 } },
])("$story", ({ loser, winner }) => {
	expect(roomiest([machine("loser", loser), machine("winner", winner)]).name).toBe("winner");
});

test("auto chooses by tag, model and room and says why, and a hosted task counts towards maxRunning", async () => {
	const { laptop, box, model } = await startMachines({ box: "worker" }, { script: backgroundScript });
	makeRepository(laptop.project, { "a.txt": "one\n" });
	box.configure({ tags: ["gpu"], maxRunning: 1 });
	box.write(".pi/agent/models.json", JSON.stringify({ providers: { scripted: model.provider, rare: model.provider } }));
	expect((await laptop.cli("machines")).stdout).toMatch(
		/LOAD +FREE +TAGS.*\nbox +worker +reachable +[\d.]+\/\d+ +[\d.]+ GiB +gpu /s,
	);

	const spawned = await laptop.cli("spawn", "--on", "auto", "--need", "gpu", "--label", "a");
	expect(spawned.stdout).toBe("box:a\n");
	expect(spawned.stderr).toMatch(/Chose box, which is the only machine that fits: load .* laptop lacks the tag gpu\./);
	await expect(laptop.spawn("b", { on: "auto", need: ["tpu"] })).rejects.toMatchObject({ code: "no_machine" });
	await expect(laptop.spawn("b", { on: "box", need: ["gpu"] })).rejects.toMatchObject({ code: "bad_request" });
	await laptop.client.remove("box:a");

	laptop.configure({ maxRunning: 1 });
	await laptop.spawn("busy");
	await laptop.client.submit("busy", "hold busy");
	const parent = startParent(laptop);
	const delegated = parent.delegate({ machine: "auto", task: "hold hosted" });
	const hosted = await childTurn(model, "hold hosted");
	expect((await box.cli("list")).stdout).toMatch(/general .*hold hosted +hosted subagent/);
	await expect(box.spawn("c")).rejects.toMatchObject({ code: "too_many_running" });
	hosted.reply("from the box");
	expect((await delegated).text).toMatch(/from the box.*Chose box.*laptop is at its maxRunning of 1/s);

	await parent.delegate({ background: true, machine: "auto", task: "hello" });
	expect((await resultTurn(model, "echo: hello")).prompt).toContain("Chose box");
	await untilRemoved(laptop);
	await laptop.client.abort("busy");
	const rare = await laptop.spawn("d", { on: "auto", worktree: true, model: "rare/main" });
	expect(rare.notes[0]).toMatch(/Chose box.*laptop cannot use rare\/main/);
}, 180_000);

test("a background child waits for room on any machine, and one that is stopped meanwhile counts as aborted", async () => {
	const fleet = await startFleet({ script: backgroundScript, config: { maxRunning: 1 } });
	makeRepository(fleet.project, { "a.txt": "one\n" });
	const parent = startParent(fleet);
	await parent.delegate({ background: true, task: "hold first" });
	const first = await childTurn(fleet.model, "hold first");
	const tasks = [{ machine: "auto", task: "second" }, { task: "third" }];
	const { details } = await parent.delegate({ background: true, tasks });
	const control = (input) => parent.call("subagent_control", input);
	const waiting = async () => (await control({ action: "list" })).text.match(/waiting for room/g)?.length;
	await expect.poll(waiting, { timeout: 30_000, interval: 500 }).toBe(2);

	await control({ action: "stop", name: details.background[1].name });
	first.reply("done");
	await resultTurn(fleet.model, "echo: second");
	await untilRemoved(fleet);
	expect((await control({ action: "list" })).text).toMatch(/aborted.*third/);
});
