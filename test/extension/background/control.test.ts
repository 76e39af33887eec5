import { execSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PI_SCRIPT } from "../../../demo/scratch-home.ts";
import { PACKAGE_ROOT } from "../../../pi/package-root.ts";
import { processTable } from "../../../system/process-table.ts";
import {
	backgroundScript,
	childTurn,
	inBackground,
	resultTurn,
	subagentsOf,
	untilRemoved,
} from "../../support/background.ts";
import { startFleet } from "../../support/fleet.ts";
import { makeRepository } from "../../support/git.ts";
import { agentFile, startParent } from "../../support/pi-parent.ts";
import { openTerminal } from "../../support/terminal.ts";

const script = (turn) => turn.prompt.endsWith(": turn left") || backgroundScript(turn);
const start = (config = {}) => startFleet({ script, config });
const nameIn = ({ details }) => details.background[0].name;
const idle = (parent) =>
	expect.poll(async () => (await parent.send({ type: "get_state" })).data.isStreaming).toBe(false);
const ASKER = `module.exports = (pi) => pi.on("tool_call", async ({ input }, ctx) =>
	input.command?.includes("guarded") && !(await ctx.ui.confirm("May I?", "")) ? { block: true, reason: "refused" } : undefined);`;

test("the model lists, inspects, steers, waits for and stops its children, within maxChildren", async () => {
	const fleet = await start({ maxChildren: 1 });
	const { model } = fleet;
	const parent = startParent(fleet);
	const control = (input) => parent.call("subagent_control", input);
	expect((await parent.delegate({ background: true, chain: [{ task: "a" }] })).text).toContain("A chain cannot");
	expect((await parent.delegate({ background: true, task: "a", machine: "nowhere" })).text).toContain(
		"no machine called",
	);
	const name = nameIn(await parent.delegate({ background: true, task: "hold on" }));
	expect((await parent.delegate({ background: true, task: "too many" })).text).toContain("maxChildren is 1");

	const first = await childTurn(model, "hold on");
	expect((await control({ action: "steer", name, message: "turn left" })).isError).toBe(false);
	first.callTool("bash", { command: "echo step-one" });
	const steered = await model.nextTurn(": turn left");
	expect((await control({ action: "list" })).text).toMatch(new RegExp(`^${name}: .* hold on$`));
	expect((await control({ action: "status", name })).text).toContain('→ bash {"command":"echo step-one"}');
	expect((await control({ action: "status", name: "nobody" })).text).toContain(`There are: ${name}.`);
	expect((await control({ action: "follow_up", name, message: "more" })).text).toContain("is still running");
	expect((await control({ action: "wait", timeoutSeconds: 0.1 })).text).toContain(`Still running: ${name}`);
	steered.reply("turned");
	await resultTurn(model, "turned");
	await idle(parent);
	expect((await control({ action: "steer", name, message: "late" })).text).toContain("has finished");

	const second = nameIn(await parent.delegate({ background: true, task: "hold two" }));
	const held = await childTurn(model, "hold two");
	held.say("half an ans");
	expect((await control({ action: "stop", name: second })).text).toContain(`Stopped ${second}`);
	expect((await resultTurn(model, `${second}: aborted`)).prompt).toContain("It was stopped by its parent.");
	await untilRemoved(fleet);
});

test("an isolated child hands in a patch that outlasts it, and a follow-up builds on its conversation and its work", async () => {
	const fleet = await start();
	const { model, project } = fleet;
	makeRepository(project, { "a.txt": "one\n" });
	const parent = startParent(fleet);
	const name = nameIn(await parent.delegate({ background: true, isolate: true, task: "hold edit" }));
	(await childTurn(model, "hold edit")).callTool("write", { path: join(project, "a.txt"), content: "escaped\n" });
	expect((await resultTurn(model, "changed no file")).prompt).toContain("is in the original checkout");
	await idle(parent);

	for (const word of ["two", "three"]) {
		await parent.call("subagent_control", { action: "follow_up", name, message: `run: echo ${word} >> a.txt` });
		expect((await childTurn(model, `run: echo ${word} >> a.txt`)).body).toContain("hold edit");
		await parent.call("subagent_control", { action: "wait", name });
		await untilRemoved(fleet);
	}
	expect(readFileSync(join(project, "a.txt"), "utf8")).toBe("one\n");
	const { prompt } = await resultTurn(model, "+2 -0");
	execSync(prompt.match(/git -C .*/)[0]);
	expect(readFileSync(join(project, "a.txt"), "utf8")).toBe("one\ntwo\nthree\n");
	expect(prompt).toContain("its new patch replaces that one");

	const followUp = async (file) => {
		await idle(parent);
		await parent.call("subagent_control", { action: "follow_up", name, message: `run: echo child > ${file}` });
		return (await resultTurn(model, `${file} | +1`)).prompt;
	};
	expect(await followUp("b.txt")).not.toContain("earlier patch");
	writeFileSync(join(project, "b.txt"), "parent\n");
	const [, earlier] = (await followUp("c.txt")).match(/that work is only in (.*)/);
	expect(readFileSync(earlier, "utf8")).toContain("+++ b/b.txt");
});

test("a fork has the parent's conversation in both modes, a fresh child has not, and a contract is repaired", async () => {
	const fleet = await start();
	const { model } = fleet;
	fleet.write(".pi/agent/agents/strict.md", agentFile("strict", "output_schema: { type: object }"));
	const parent = startParent(fleet);
	await parent.prompt("the word is heron");
	expect((await parent.delegate({ context: "fork", task: "run: pwd" })).text).toBe(`ran: ${fleet.project}`);
	expect((await parent.delegate({ context: "all", task: "x" })).text).toContain("is not a context");
	await parent.delegate({
		background: true,
		tasks: [
			{ task: "hold fork", context: "fork" },
			{ task: "hold fresh", agent: "strict" },
		],
	});
	const [foreground, fork, fresh] = await Promise.all(
		["run: pwd", "hold fork", "hold fresh"].map((task) => childTurn(model, task)),
	);
	for (const turn of [foreground, fork]) {
		expect(turn.textsOf("user")[0]).toBe("the word is heron");
		expect(turn.prompt).toContain("You are not that agent");
		expect(turn.toolNames).toEqual(["read", "bash", "edit", "write"]);
	}
	expect(fresh.body).not.toContain("heron");
	fresh.reply("no JSON");
	expect((await resultTurn(model, "Output contract failed")).prompt).toMatch(
		/: failed.*no JSON\n\n\[After being asked to repair/s,
	);
	fork.reply("forked");
	await untilRemoved(fleet);
});

test("in a terminal, a child has a live line, its question is a dialog and in the inbox, and /fleet opens, steers and stops it", async () => {
	const fleet = await start();
	const { model } = fleet;
	fleet.write("project/.pi/asker.cjs", ASKER);
	fleet.write("project/.pi/settings.json", JSON.stringify({ piSubagents: { childExtensions: ["asker.cjs"] } }));
	const terminal = await openTerminal(fleet, { columns: 110, rows: 40 });
	await terminal.enter(`cd ${fleet.project}; node ${PI_SCRIPT} -e ${PACKAGE_ROOT} --approve`);
	await terminal.shows(/main.*medium|\(scripted\)|0\.0%/);
	await terminal.enter(inBackground({ task: "hold on" }));
	await terminal.shows(/● general-\w{4}: a request to scripted\/main · \$0.00 · hold on/);

	await terminal.enter("/fleet open ");
	await terminal.shows(/Assigned Task/);
	terminal.press("C-d");
	const isAttached = () => fleet.processes().some(({ pid }) => processTable.commandOf(pid).includes(" attach "));
	await expect.poll(isAttached, { timeout: 30_000 }).toBe(false);
	// Until Pi has taken the terminal back, Enter would arrive as a line feed.
	await expect
		.poll(() => execSync(`stty -a < ${terminal.describe("#{pane_tty}")}`).toString() + terminal.screen(), {
			timeout: 30_000,
		})
		.toMatch(/-icanon.*● general/s);
	await terminal.enter("/fleet steer turn left");
	await terminal.shows(/reads that after/);

	(await childTurn(model, "hold on")).callTool("bash", { command: "touch guarded" });
	await terminal.shows(/Subagent general-\w{4}: May I\?/);
	expect((await fleet.client.inbox()).map(({ title }) => title)).toEqual(["May I?"]);
	terminal.press("Enter");
	await model.nextTurn("turn left");
	expect(existsSync(join(fleet.project, "guarded"))).toBe(true);
	expect(await subagentsOf(fleet)).toHaveLength(1);

	await terminal.enter("/fleet");
	await terminal.shows(/Background subagents/);
	terminal.press("Enter");
	await terminal.shows(/Open\s+Steer\s+Stop/);
	for (const key of ["Down", "Down", "Enter"]) terminal.press(key);
	await terminal.shows(/The user stopped it/);
	await terminal.hides(/● general/);
	await untilRemoved(fleet);

	await terminal.enter(inBackground({ task: "hold left" }));
	await terminal.shows(/● general.*a request.*hold left/);
	await terminal.enter("/new");
	await terminal.shows(/New session started/);
	await terminal.shows(/Background subagents carry on: general-\w{4}/);
});
