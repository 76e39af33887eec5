import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { promisify } from "node:util";
import { client, ndJsonStream } from "@agentclientprotocol/sdk";
import { expect, test } from "vitest";
import { FLEET_BIN } from "../../demo/scratch-home.ts";
import { echoScript } from "../../demo/scripted-model.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { Condition } from "../../protocol/condition.ts";
import { kill, startFleet, TEST_EXTENSION } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { PIXEL } from "../support/image.ts";
import { startMachines } from "../support/machines.ts";

/** The protocol's own client library, connected to `pi-fleet acp`. It gives each question its last choice but one. */
async function startEditor(fleet, ...flags) {
	const { child, done } = fleet.start(["acp", ...flags]);
	const [updates, questions, changed] = [[], [], new Condition()];
	const { agent } = client({ name: "editor" })
		.onNotification("session/update", ({ params }) => void (updates.push(params.update) && changed.notify()))
		.onRequest("session/request_permission", ({ params }) => {
			questions.push(params.toolCall.title);
			return { outcome: { outcome: "selected", optionId: params.options.at(-2).optionId } };
		})
		.connect(
			ndJsonStream(
				Writable.toWeb(child.stdin),
				Readable.toWeb(
					Readable.from(
						child.stdout.map((text) => Buffer.from(text)),
						{ objectMode: false },
					),
				),
			),
		);
	await agent.request("initialize", { protocolVersion: 1 });
	const said = (kind = "agent_message_chunk") =>
		updates.flatMap(({ sessionUpdate, content }) => (sessionUpdate === kind ? (content.text ?? []) : [])).join("");
	return {
		agent,
		updates,
		questions,
		said,
		untilSaid: (text) => changed.until(() => said().includes(text)),
		open: (method, params) => agent.request(method, { cwd: fleet.project, mcpServers: [], ...params }),
		prompt: (sessionId, text, ...more) =>
			agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }, ...more] }),
		close: () => child.stdin.end() && done,
	};
}

test("a turn outlives its editor, and the next editor sees each word once, also after a crash and a move", async () => {
	const { laptop, model } = await startMachines();
	makeRepository(laptop.project, { "a.txt": "a\n" });
	const first = await startEditor(laptop, "--on", "box");
	const { sessionId, configOptions } = await first.open("session/new");
	expect(configOptions[0]).toMatchObject({ category: "model", currentValue: "scripted/main" });
	const link = { type: "resource_link", name: "a.txt", uri: `file://${laptop.project}/a.txt` };
	first.prompt(sessionId, "hold ", link, { type: "image", ...PIXEL }).catch(() => {});
	const turn = await model.nextTurn("hold a.txt");
	expect(turn.body).toContain(PIXEL.data);
	turn.say("one ");
	await first.untilSaid("one ");
	expect(first.said()).toContain("works in a copy on box");
	expect(first.said("user_message_chunk")).toBe("");
	expect(await first.close()).toMatchObject({ code: 0, stderr: "" });

	const second = await startEditor(laptop);
	const { sessions } = await second.agent.request("session/list", { cwd: laptop.project });
	expect(sessions).toMatchObject([{ sessionId, title: expect.stringContaining("hold a.txt") }]);
	await second.open("session/load", { sessionId });
	turn.reply("two. ");
	await second.untilSaid("two. ");
	const { pid } = (await laptop.client.wait(sessionId)).instance;
	await kill(pid);
	await laptop.until(sessionId, (now) => now.status === "online" && now.pid !== pid);
	expect(await second.prompt(sessionId, "three. ")).toEqual({ stopReason: "end_turn" });
	await laptop.client.move(sessionId, "laptop");
	await second.agent.request("session/set_config_option", { sessionId, configId: "model", value: "scripted/small" });
	await second.prompt(sessionId, "four");
	expect(second.said()).toBe("one two. echo: three. echo: four");
	expect(second.said("user_message_chunk")).toBe("hold a.txt");
	expect(JSON.parse(model.turns.at(-1).body).model).toBe("small");
});

test("an editor answers questions, cancels a turn, and is told of failures and pauses", async () => {
	const fleet = await startFleet();
	const { id: sessionId } = await fleet.spawnExtended("api");
	await fleet.client.stop("api");
	const editor = await startEditor(fleet);
	await editor.open("session/load", { sessionId });
	expect((await fleet.client.status("api")).status).toBe("stopped");
	await editor.prompt(sessionId, "/pick");
	expect([editor.questions, editor.said()]).toEqual([["Which?"], "picked: blue"]);

	const held = editor.prompt(sessionId, "hold");
	await editor.agent.notify("session/cancel", { sessionId });
	expect(await held).toEqual({ stopReason: "cancelled" });
	const bogus = editor.agent.request("session/set_config_option", { sessionId, configId: "thought_level", value: "x" });
	await expect(bogus).rejects.toThrow('no thought_level "x"');
	fleet.model.script = (turn) => turn.fail(400, "Bad day.");
	await expect(editor.prompt(sessionId, "go")).rejects.toThrow("Bad day.");

	fleet.model.script = echoScript;
	await fleet.client.resume("api", { totalBudget: 0.001 });
	const paused = editor.prompt(sessionId, "run: echo on");
	await editor.untilSaid("Paused at its total budget");
	await fleet.client.resume("api", { totalBudget: 1 });
	expect(await paused).toEqual({ stopReason: "end_turn" });
});

test("acpx drives an instance, and sees an edit as a diff and a question as a permission request", async () => {
	const fleet = await startFleet();
	const file = fleet.write(join(fleet.project, "a.txt"), "old\n");
	fleet.write(join(fleet.agentDir, "extensions/test.js"), readFileSync(TEST_EXTENSION));
	const calls = [
		["edit", { path: "a.txt", edits: [{ oldText: "old", newText: "new" }] }],
		["bash", { command: "echo guarded" }],
	];
	fleet.model.script = (turn) => (calls.length > 0 ? turn.callTool(...calls.shift()) : echoScript(turn));
	const args = [
		"--agent",
		`"${process.execPath}" "${FLEET_BIN}" acp`,
		"--approve-all",
		"--format",
		"json",
		"exec",
		"go",
	];
	const options = { cwd: fleet.project, env: fleet.env };
	const { stdout } = await promisify(execFile)(
		process.execPath,
		[join(PACKAGE_ROOT, "node_modules/.bin/acpx"), ...args],
		options,
	);
	const messages = stdout
		.trim()
		.split("\n")
		.map((line) => JSON.parse(line));
	const updates = messages.flatMap(({ params }) => params?.update ?? []);
	expect(updates.find(({ kind }) => kind === "edit").content).toEqual([
		{ type: "diff", path: file, oldText: "old", newText: "new" },
	]);
	expect(messages.find(({ method }) => method === "session/request_permission").params.toolCall.title).toBe("Run it?");
	expect(updates.flatMap(({ status }) => status ?? [])).toEqual([
		"in_progress",
		"completed",
		"in_progress",
		"completed",
	]);
	expect(messages.at(-1).result).toEqual({ stopReason: "end_turn" });
	expect(readFileSync(file, "utf8")).toBe("new\n");
});
