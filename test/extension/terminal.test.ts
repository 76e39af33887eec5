import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PI_SCRIPT } from "../../demo/scratch-home.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { taskOf } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

const hasTmux = spawnSync("tmux", ["-V"]).status === 0;

test.skipIf(!hasTmux)("in Pi's terminal, subagents show live and a handoff can be cancelled or edited", async () => {
	const { model, home, project, env } = await startSandbox({ script: () => {} });
	const tmux = (...args) => execFileSync("tmux", ["-u", "-S", join(home, "tmux"), ...args], { env, encoding: "utf8" });
	const screen = () => tmux("capture-pane", "-p");
	const shows = (pattern) => expect.poll(screen, { timeout: 30_000 }).toMatch(pattern);
	async function enter(text) {
		tmux("send-keys", "-l", `${text} `);
		await shows(`\n${text}`);
		tmux("send-keys", "Enter");
	}
	const childTurn = (task) => model.nextTurn((turn) => taskOf(turn) === task);
	tmux("new-session", "-d", "-x", "100", "-y", "70", "-c", project, process.execPath, PI_SCRIPT, "-e", PACKAGE_ROOT);
	onTestFinished(() => void tmux("kill-server"));
	await shows("using-subagents");

	await enter("begin");
	const tasks = [{ agent: "scout", task: "map 日本語" }, { task: "list" }];
	(await model.nextTurn("begin")).callTool("subagent", { tasks });
	(await childTurn("list")).callTool("bash", { command: "ls -a" });
	(await childTurn("list")).reply("**one** \x1b]0;title\x07\n\ntwo\n\nthree\n\nfourth");
	await shows(/● scout \(user-package pi-fleet\) scripted\/main · thinking medium.*map 日本語.*1\/2 done, 1 running/s);
	await shows(/→ bash ls -a\s+one \\x1b\]0;title\\x07.*2 turns · ↑2\.0k ↓200 · \$0\.004 · context 1\.1k/s);
	expect(screen()).not.toContain("fourth");

	(await childTurn("map 日本語")).reply("no sections");
	(await childTurn("map 日本語")).reply("still none");
	(await model.nextTurn("begin")).reply("all back");
	await shows(/\[contract failed\].*missing sections.*all back/s);
	tmux("send-keys", "C-o");
	await shows("fourth");
	await enter("/reload");
	await shows(/\[contract failed\].*Reloaded/s);

	await enter("/handoff first try");
	const cancelled = await model.nextTurn("first try");
	await shows("Writing the handoff brief");
	tmux("send-keys", "Escape");
	await cancelled.closed;
	await shows("Cancelled.");

	await enter("/handoff ship it");
	(await model.nextTurn("ship it")).reply("THE BRIEF");
	await shows(/Edit the brief.*THE BRIEF/s);
	tmux("send-keys", "-l", " today");
	await shows("ship it today");
	tmux("send-keys", "Enter");
	const first = await model.nextTurn("THE BRIEF");
	expect(first.textsOf("user", "assistant")).toEqual([expect.stringMatching(/ship it today$/)]);
	expect(first.toolNames).toContain("subagent");
});
