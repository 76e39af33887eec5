import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { DEPTH_VARIABLE } from "../../pi/environment.ts";
import { processTable } from "../../system/process-table.ts";
import { ownedProcesses } from "../../system/process-tree.ts";
import { agentFile, delegatingScript, runPi, startParent, taskOf } from "../support/pi-parent.ts";
import { DETACH, startSandbox } from "../support/sandbox.ts";

const PATIENCE = { timeout: 30_000 };

/** A user extension that notes, in each child, the prompt file that it was given. */
const WITNESS = `const { writeFileSync } = require("node:fs");
module.exports = (pi) => {
	const at = process.argv.indexOf("--append-system-prompt");
	if (at === -1) return;
	writeFileSync(process.env.HOME + "/prompt-path", process.argv[at + 1]);
	if (process.env.LINGER) pi.on("session_shutdown", () => new Promise(() => setInterval(() => {}, 1000)));
};`;
const LONG_CALL = `run: (${DETACH} sleep 300 &) >/dev/null 2>&1; touch started; sleep 300`;

async function start(env = {}) {
	const sandbox = await startSandbox({ script: delegatingScript });
	sandbox.write(".pi/agent/extensions/witness.js", WITNESS);
	const parent = startParent(sandbox, { env });
	return {
		...sandbox,
		parent,
		others: () => sandbox.processes().filter(({ pid }) => pid !== parent.child.pid),
		promptFile: () => readFileSync(join(sandbox.home, "prompt-path"), "utf8"),
		inLongCall: () => expect.poll(() => existsSync(join(sandbox.project, "started")), PATIENCE).toBe(true),
	};
}

test.each(["abort", "SIGTERM", "SIGKILL"])("%s of the parent leaves no child, grandchild or file", async (how) => {
	const { parent, others, promptFile, inLongCall } = await start();
	const result = parent.delegate({ chain: [{ task: LONG_CALL }, { task: "never" }] }).catch(() => "exited");
	await inLongCall();
	expect(statSync(dirname(dirname(promptFile()))).mode & 0o777).toBe(0o700);
	expect(statSync(promptFile()).mode & 0o777).toBe(0o600);

	if (how === "abort") {
		await parent.send({ type: "abort" });
		expect((await result).details.results.map(({ status }) => status)).toEqual(["aborted", "aborted"]);
	} else parent.child.kill(how);
	await expect.poll(others, PATIENCE).toEqual([]);
	expect(existsSync(dirname(dirname(promptFile())))).toBe(false);
});

test("a child that will not exit, and the job it left, end with its answer", async () => {
	const { parent, others, promptFile } = await start({ LINGER: "1", PI_FLEET_TAGS: "instance" });
	const { text } = await parent.delegate({ task: `run: (${DETACH} sleep 300 &) >/dev/null 2>&1; echo $PI_FLEET_TAGS` });
	const tags = text.replace("ran: ", "").split(",");
	expect(tags[0]).toBe("instance");
	expect(ownedProcesses(tags.at(-1))).toEqual([]);
	expect(existsSync(promptFile())).toBe(false);
	await expect.poll(others, PATIENCE).toEqual([]);
});

test("a call that reaches its time limit is ended, and says so", async () => {
	const { parent, write, others } = await start();
	await parent.send({ type: "get_state" });
	write(".pi/agent/settings.json", JSON.stringify({ piSubagents: { timeoutSeconds: 1.5 } }));
	expect(await parent.delegate({ task: "hold" })).toMatchObject({
		isError: true,
		text: expect.stringContaining("time limit of 1.5 s"),
	});
	await expect.poll(others, PATIENCE).toEqual([]);
});

test("children are parked while the call streams, load nothing of the project's, and go if it never comes", async () => {
	const { parent, model, others, home } = await start();
	const parked = () => others().filter(({ pid }) => ownedByASubagent(pid));
	await parent.prompt("run: true");
	expect(others()).toEqual([]);

	const run = parent.prompt("hold 1");
	const turn = await model.nextTurn("hold 1");
	const stream = turn.beginToolCall("subagent");
	stream('{"tasks": [{"task": "run: echo $PPID"}, {"task": "run: echo $PPID"');
	await expect.poll(parked, PATIENCE).toHaveLength(4);
	const pids = parked().map(({ pid }) => `ran: ${pid}`);
	expect(existsSync(join(home, "prompt-path"))).toBe(false);
	stream("}]}");
	turn.finish();
	const { result } = (await run).find(({ type }) => type === "tool_execution_end");
	const outputs = result.details.results.map(({ output }) => output);
	expect(pids.filter((pid) => outputs.includes(pid))).toHaveLength(2);
	await expect.poll(others, PATIENCE).toEqual([]);

	parent.prompt("hold 2");
	(await model.nextTurn("hold 2")).beginToolCall("subagent")('{"task": "');
	await expect.poll(parked, PATIENCE).toHaveLength(1);
	await parent.send({ type: "abort" });
	await expect.poll(others, PATIENCE).toEqual([]);
	expect(model.turns.filter(taskOf)).toHaveLength(4);
});

test("only the user's own agent starts before its call is complete, and a wrong guess is not used", async () => {
	const { parent, model, others, home, env, write, promptFile } = await start();
	const hasStarted = () => existsSync(join(home, "prompt-path"));
	write("project/.pi/agents/general.md", agentFile("general"));
	async function beginCall(prompt, json) {
		const run = parent.prompt(prompt);
		const turn = await model.nextTurn(prompt);
		const stream = turn.beginToolCall("subagent");
		stream(json);
		return (rest) => {
			stream(rest);
			turn.finish();
			return run.then((events) => events.find(({ type }) => type === "tool_execution_end").result);
		};
	}

	const finishUntrusted = await beginCall("hold 1", '{"agentScope": "both", "agent": "general", "task": "h');
	await expect.poll(others, PATIENCE).toHaveLength(2);
	const asked = parent.next(({ method }) => method === "confirm");
	const declined = finishUntrusted('i"}');
	// Time for a whole Pi to start, had one been asked to.
	await Promise.all([asked, runPi({ project: home, env }, ["--list-models"], "")]);
	parent.write({ type: "extension_ui_response", id: (await asked).id, confirmed: false });
	await declined;
	expect(hasStarted()).toBe(false);

	const finishAsGuessed = await beginCall("hold 2", '{"agent": "worker", "task": "h');
	await expect.poll(hasStarted, PATIENCE).toBe(true);
	const early = promptFile();
	expect((await finishAsGuessed('i"}')).content[0].text).toBe("echo: hi");
	expect(promptFile()).toBe(early);

	const finishOtherwise = await beginCall("hold 3", '{"agent": "worker", "task": "h');
	await expect.poll(promptFile, PATIENCE).not.toBe(early);
	await finishOtherwise('i", "model": "small"}');
	expect(model.turns.filter(taskOf).map(({ request }) => request.model)).toEqual(["main", "small"]);
	await expect.poll(others, PATIENCE).toEqual([]);
});

const ownedByASubagent = (pid) => processTable.all(DEPTH_VARIABLE).some((found) => found.pid === pid && found.value);
