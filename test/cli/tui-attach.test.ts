import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { kill, startFleet } from "../support/fleet.ts";
import { taskOf } from "../support/pi-parent.ts";
import { hasProgram, openTerminal } from "../support/terminal.ts";

/** Sets the title, the clipboard and a link, clears the screen, leaves the alternate one, and reverses the text. */
const HOSTILE = "\x1b]0;owned\x07\x1b]52;c;b3duZWQ=\x07\x1b[2J\x1b[?1049l\x9b2J\u202e &#27;]0;owned&#7;";

async function attach(fleet, label, options = {}) {
	const terminal = await openTerminal(fleet, options);
	terminal.run("set-option", "-s", "set-clipboard", "on");
	await terminal.enter(`pi-fleet attach ${label}`);
	await terminal.shows("ctrl+d detach");
	return terminal;
}

describe.skipIf(!hasProgram("tmux"))("attach", () => {
	test("two people join a turn in progress, steer it, answer its questions, abort it and leave", async () => {
		const fleet = await startFleet();
		const { client, model } = fleet;
		await fleet.spawnExtended("pair");
		await client.prompt("pair", "earlier");
		await client.submit("pair", "hold first");
		const first = await model.nextTurn("hold first");
		first.say("half an ");
		const [one, two] = await Promise.all([attach(fleet, "pair"), attach(fleet, "pair")]);
		await one.shows(/echo: earlier.*hold first.*half an.*working/s);

		await one.enter("go left");
		await two.shows("Steering: go left");
		await two.enter("afterwards", "M-Enter");
		await one.shows("1 queued");
		first.reply("answer");
		await two.shows(/half an answer.*echo: go left.*echo: afterwards.*idle · answered\*/s);
		expect((await client.status("pair")).unread).toBe(true);
		two.type("draft");
		await two.shows(/idle · answered\n/);
		await fleet.until("pair", ({ unread }) => !unread);

		await one.enter("/confirm Ship?");
		await one.shows(/Ship\?\nTo production\.\n→ Yes/);
		await two.shows(/asks: Ship\?\nSend or clear your text.*draft/s);
		two.press("C-c");
		await two.shows("→ Yes");
		two.type("y");
		await two.shows(/Send or clear your text.*\n y\n/s);
		two.press("BSpace", "Down", "Enter");
		await one.shows(/confirmed: false.*idle/s);
		await one.hides("→ Yes");
		await one.enter("/pick ");
		await one.shows("→ red");
		one.press("Down", "Enter");
		await two.shows("picked: blue");

		await one.enter("/thinking");
		await one.shows(/Change the thinking level\n→ off/);
		one.press("Down", "Down", "Enter");
		await two.shows("scripted/main · low");
		await one.enter("/thinking bogus");
		await one.shows('Nothing matches "bogus"');
		one.type("/model sm");
		await one.shows("→ scripted/small");
		one.press("Tab", "Enter");
		await two.shows("scripted/small");
		await one.enter("/login x");
		await one.shows("/login works only in Pi's own terminal");
		await one.enter("!echo $((6 * 7))");
		await one.shows(/\n 42\n/);

		await one.enter("hold second");
		const second = await model.nextTurn("hold second");
		await one.shows("esc abort");
		await one.enter("never sent", "M-Enter");
		await one.shows("1 queued");
		one.press("Escape");
		await second.closed;
		await one.shows(/aborted.*─\n never sent/s);

		await two.enter("hold third");
		const third = await model.nextTurn("hold third");
		await two.shows("esc abort");
		two.press("C-d");
		await two.shows("Detached from pair, which is working.");
		await two.expectRestored();
		third.reply("still going");
		await one.shows("still going");
	});

	test("it draws tools, diffs, subagents and wide text at any size, and no escape sequence gets through", async () => {
		const fleet = await startFleet({ script: () => {} });
		const { model } = fleet;
		fleet.write("project/a.txt", `old ${HOSTILE}\n`);
		await fleet.spawn("日本語", { args: ["-e", PACKAGE_ROOT] });
		const terminal = await attach(fleet, "日本語", { columns: 100, rows: 110 });
		const title = terminal.describe("#{pane_title}");
		const next = () => model.nextTurn((turn) => turn.prompt === "begin");

		await terminal.enter("begin");
		const turn = await next();
		turn.say(`streamed ${HOSTILE}`);
		const write = turn.beginToolCall("edit");
		const args = JSON.stringify({ path: "a.txt", edits: [{ oldText: "old", newText: "新しい" }] });
		write(args.slice(0, 20));
		await terminal.shows(/streamed \\x1b\]0;owned\\x07.*edit a\.txt/s);
		write(args.slice(20));
		turn.finish();
		(await next()).callTool("bash", { command: `cat a.txt; printf '\\033[31mred\\n' # ${HOSTILE}` });
		(await next()).callTool(`odd${HOSTILE}`, { [HOSTILE]: HOSTILE });
		(await next()).callTool("subagent", { task: "count" });
		const child = await model.nextTurn((found) => taskOf(found) === "count");
		await terminal.shows(/● general.*count/s);
		child.reply(`seven ${HOSTILE}`);
		(await next()).reply(`${"漢字🙂".repeat(30)} **the end**`);

		await terminal.shows(/-1 old.*\+1 新しい.*\$ cat a\.txt.*\n red\n.*✓ general.*seven.*the end/s);
		expect(terminal.describe("#{pane_title} #{alternate_on}")).toBe(`${title} 1`);
		expect(terminal.run("list-buffers")).toBe("");

		for (const [columns, rows] of [
			[31, 20],
			[80, 24],
		]) {
			terminal.resize(columns, rows);
			await terminal.shows(new RegExp(`the end\\n.*\\n─{${columns}}\\n.*日本語`, "s"));
			expect(terminal.screen().match(/漢\s*字\s*🙂/gu)).toHaveLength(30);
		}
		terminal.press("PageUp", "PageUp", "PageUp", "PageUp", "PageUp");
		await terminal.shows("streamed");

		await terminal.enter("fail");
		(await model.nextTurn("fail")).fail(400, `no ${HOSTILE}`);
		await terminal.shows(/failed\* · 400/);
		expect(terminal.describe("#{pane_title} #{alternate_on}")).toBe(`${title} 1`);
	});

	test("it wakes its instance, and stays with it through crashes, new sessions, stops and a lost supervisor", async () => {
		const fleet = await startFleet({ config: { sleepAfterSeconds: 0.5 } });
		const { client, model } = fleet;
		await fleet.spawnExtended("owl");
		await client.submit("owl", "before sleep");
		await fleet.until("owl", ({ reason }) => reason === "asleep");
		const terminal = await attach(fleet, "owl", { rows: 40 });
		await terminal.shows(/echo: before sleep.*idle · answered\*/s);
		await expect.poll(async () => (await client.status("owl")).keptAwakeBy).toEqual(["1 attached client"]);
		fleet.configure({});

		await terminal.enter("hold on");
		const turn = await model.nextTurn("hold on");
		turn.say("one ");
		await terminal.shows(" one");
		await fleet.killSupervisor();
		await terminal.shows("Link lost");
		turn.reply("two");
		await terminal.shows(/ one two\n.*idle/s);

		await fleet.beginLongBash("owl");
		await terminal.shows(/pid=\d+/);
		await kill((await client.status("owl")).pid);
		await terminal.shows("idle · interrupted*");
		await terminal.enter("after the crash");
		await terminal.shows(/run ended before this call.*echo: after the crash/s);

		await client.prompt("owl", "/fresh");
		await terminal.hides("after the crash");
		await terminal.enter("new page");
		await terminal.shows("echo: new page");

		await client.stop("owl");
		await terminal.shows(/stopped.*by request.*\/start resumes it/);
		await terminal.enter("kept for later");
		await terminal.shows(/is stopped.*─\n kept for later/s);
		terminal.press("C-c");
		await terminal.enter("/start ");
		await terminal.shows("idle");
		await terminal.enter("back again");
		await terminal.shows("echo: back again");
		expect(terminal.screen().match(/echo: new page/g)).toHaveLength(1);

		await client.remove("owl", { force: true });
		await terminal.shows("owl was removed.");
		await terminal.expectRestored();
	});

	test("a long session shows its end, takes an edit, and is left behind by a handoff", async () => {
		const fleet = await startFleet();
		const timestamp = new Date().toISOString();
		const entries = Array.from({ length: 2000 }, (_, index) => ({
			type: "message",
			id: `e${index}`,
			parentId: index > 0 ? `e${index - 1}` : null,
			timestamp,
			message: { role: "user", content: `note ${index}`, timestamp: index },
		}));
		const header = { type: "session", version: 3, id: "long", timestamp, cwd: fleet.project };
		const session = fleet.write("long.jsonl", [header, ...entries].map((line) => `${JSON.stringify(line)}\n`).join(""));
		const editing = fleet.write(
			"edit.js",
			`module.exports = (pi) => pi.registerCommand("edit", {
				handler: async (_, { ui }) => ui.notify("saved " + await ui.editor("Edit the plan", "a plan")),
			});`,
		);
		await fleet.spawn("long", { session, args: ["-e", PACKAGE_ROOT, "-e", editing] });
		const terminal = await attach(fleet, "long");
		await terminal.shows("note 1999");
		terminal.press("C-Home");
		await terminal.shows(/1500 earlier items.*note 1500/s);

		await terminal.enter("/edit ");
		await terminal.shows(/Edit the plan\n─+\na plan/);
		await terminal.enter(" for today");
		await terminal.shows("saved a plan for today");

		fleet.model.script = (turn) => turn.reply(turn.prompt.includes("BRIEF") ? "carrying on" : "THE BRIEF");
		await terminal.enter("/handoff ship it");
		await terminal.shows(/THE BRIEF.*ship it.*carrying on/s);
		await terminal.hides("note 1999");

		await terminal.enter("/name shipping");
		await fleet.until("long", ({ sessionName }) => sessionName === "shipping");
		await terminal.enter("/new ");
		await terminal.hides("carrying on");
		await terminal.enter("/compact ");
		await terminal.shows(/^ *Nothing to compact/m);
		await terminal.hides("Compaction failed");
		await terminal.enter("/quit ");
		await terminal.shows("Detached from long");
	});

	test("the terminal comes back after a fault or a signal, and a pipe is refused", async () => {
		const fleet = await startFleet();
		await fleet.spawn("one");
		expect(await fleet.cli("attach", "one")).toMatchObject({ code: 2, stderr: expect.stringContaining("logs -f") });
		const fault = fleet.write("fault.cjs", 'process.on("SIGUSR2", () => { throw new Error("a fault"); });');
		const terminal = await openTerminal(fleet, { more: { NODE_OPTIONS: `--require ${fault}` } });
		for (const [command, signal, said] of [
			["attach one", "SIGUSR2", /pi-fleet: a fault.*exit 1\n/s],
			["top", "SIGTERM", /exit 143\n/],
		]) {
			await terminal.enter(`clear; pi-fleet ${command}; echo exit $?`);
			await terminal.shows("idle");
			await kill(Number(execFileSync("ps", ["-o", "tpgid=", "-p", terminal.describe("#{pane_pid}")])), signal);
			await terminal.shows(said);
			await terminal.expectRestored();
		}
	});
});
