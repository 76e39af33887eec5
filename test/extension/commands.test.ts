import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { echoScript } from "../../demo/scripted-model.ts";
import { git, makeRepository, writeFiles } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { runPi, startParent } from "../support/pi-parent.ts";

const GUARD = `module.exports = (pi) => pi.on("before_agent_start", (e) => ({ systemPrompt: e.systemPrompt + "GUARDED" }));`;

async function start() {
	function script(turn) {
		if (!turn.system.startsWith("You write handoff briefs")) echoScript(turn);
		else if (turn.prompt.endsWith("fail")) turn.fail(400, "no brief today");
		else turn.reply("use a lock");
	}
	const machines = await startMachines(undefined, { script });
	const { laptop, box, model } = machines;
	makeRepository(laptop.project, { "app.txt": "one\n", ".pi/extensions/guard.js": GUARD });
	writeFiles(laptop.project, { "app.txt": "dirty\n" });
	/** What the model is sent when the instance is next prompted. */
	async function requestOf(address) {
		expect(await laptop.client.prompt(address, "next")).toMatchObject({ kind: "answered" });
		return model.turns.at(-1);
	}
	async function expectCopyOnBox(address) {
		const { cwd } = await laptop.client.status(address);
		expect([cwd.startsWith(box.stateDir), readFileSync(join(cwd, "app.txt"), "utf8")]).toEqual([true, "dirty\n"]);
	}
	return { ...machines, requestOf, expectCopyOnBox };
}

const addressIn = (notice) => notice.match(/pi-fleet attach (\S+)`/)?.[1] ?? notice;

test("a plain Pi lists, clones, hands off and moves", async () => {
	const { laptop, box, model, requestOf, expectCopyOnBox } = await start();
	const parent = startParent(laptop, { args: ["--approve", "--tools", "bash,read", "--thinking", "high"] });
	async function command(message) {
		await parent.send({ type: "prompt", message });
		return parent.notices().at(-1).message;
	}
	expect(await command("/fleet")).toContain("no instances");
	await parent.prompt("kept idea");
	await parent.prompt("abandoned idea");
	const { messages } = (await parent.send({ type: "get_fork_messages" })).data;
	await parent.send({ type: "fork", entryId: messages.at(-1).entryId });
	const state = async () => (await parent.send({ type: "get_state" })).data;
	const before = await state();

	const local = addressIn(await command("/fleet clone"));
	expect((await requestOf(local)).textsOf("user")).toEqual(["kept idea", "next"]);
	expect(await laptop.client.status(local)).toMatchObject({ cwd: laptop.project, thinking: "high" });

	expect(await command("/fleet move")).toContain("needs a machine");
	expect(await command("/fleet move nowhere")).toMatch(/no machine called "nowhere".*pi-fleet machines/);
	expect(await command("/handoff --to box")).toContain("needs a goal");
	expect(await command("/handoff --to box fail")).toContain("no brief today");
	expect((await box.client.list()).instances).toEqual([]);
	const heir = addressIn(await command("/fleet handoff --to box ship it"));
	expect((await laptop.client.wait(heir)).outcome.text).toMatch(/^echo: # Handoff.*use a lock.*ship it/s);
	await expectCopyOnBox(heir);
	expect((await command("/fleet")).split("\n")).toEqual(
		[local, heir].map((name) => expect.stringContaining(`${name}: idle`)),
	);
	for (const line of (await command("/fleet")).split("\n")) expect(line.length).toBeLessThanOrEqual(76);
	expect((await state()).sessionId).toBe(before.sessionId);

	const oldText = readFileSync(before.sessionFile, "utf8");
	const moved = addressIn(await command("/fleet move box"));
	await expectCopyOnBox(moved);
	const turn = await requestOf(moved);
	expect(turn.textsOf("user")).toEqual(["kept idea", expect.stringContaining("on the machine box"), "next"]);
	expect([turn.toolNames.toSorted(), turn.system.includes("GUARDED")]).toEqual([["bash", "read"], true]);
	expect(await state()).toMatchObject({ messageCount: 0 });
	expect(readFileSync(before.sessionFile, "utf8").startsWith(oldText)).toBe(true);
	expect((await runPi(laptop, ["-c", "-p"], "by accident")).stderr).toContain(`was moved to ${moved}`);
	expect(model.turns.at(-1)).toBe(turn);
});

test("an instance lists, clones and moves itself", async () => {
	const { laptop, requestOf, expectCopyOnBox } = await start();
	const { id } = await laptop.spawn("api", { budget: 5 });
	const command = async (text) => (await laptop.client.prompt("api", text)).text;
	await command("kept idea");
	expect(await command("/fleet")).toMatch(/^api \(this one\): working/);

	const twin = addressIn(await command("/fleet clone"));
	expect(await laptop.client.status(twin)).toMatchObject({ parent: id, cwd: laptop.project });
	const farTwin = addressIn(await command("/fleet clone box"));
	expect(await laptop.client.status(farTwin)).toMatchObject({ parent: id, machine: "box" });
	await expectCopyOnBox(farTwin);
	await laptop.client.remove(farTwin);
	const handedOff = await command("/handoff --to box ship it");
	expect(handedOff).not.toContain("--extension");
	expect(await laptop.client.status(addressIn(handedOff))).toMatchObject({ machine: "box", budget: 5 });
	await laptop.client.wait(addressIn(handedOff));

	expect(await laptop.client.prompt("api", "/fleet move laptop")).toMatchObject({
		kind: "failed",
		error: expect.stringContaining("already on laptop"),
	});
	git(laptop.project, "config", "pi-fleet.setup", "echo no luck; exit 3");
	await command("/fleet move box");
	expect(await laptop.until("api", ({ status, detail }) => status === "online" && detail)).toMatchObject({
		detail: expect.stringMatching(/^the move to box failed: .*no luck/),
	});
	git(laptop.project, "config", "--unset", "pi-fleet.setup");
	expect(await command("/fleet move box")).toContain("Moving to box");
	const source = await laptop.until("api", ({ movedTo }) => movedTo);
	expect(source).toMatchObject({ status: "stopped", movedTo: "box:api" });
	await expectCopyOnBox("box:api");
	expect((await requestOf("box:api")).textsOf("user")[0]).toBe("kept idea");
});
