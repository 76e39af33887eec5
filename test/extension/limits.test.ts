import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { agentFile, delegatingScript, runPi, startParent, taskOf } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

const toolsOfChild = ({ model }, task) => model.turns.find((turn) => taskOf(turn) === task).toolNames.toSorted();

const DEPLOY_TOOL = `export default (pi) => pi.registerTool({
	name: "deploy", label: "Deploy", description: "Deploys", parameters: { type: "object", properties: {} },
	execute: async () => ({ content: [] }),
});`;

test.each([
	{ flags: "--exclude-tools bash,dep*", general: "edit read write", named: "grep read" },
	{ flags: "--tools read,subagent", general: "read", named: "read" },
	{ flags: "--tools read,bash,subagent", general: "bash read", named: "bash grep read" },
	{ flags: "--tools -bash,-write", general: "deploy edit read", named: "deploy grep read" },
	{ flags: "--no-builtin-tools", general: "deploy", named: "deploy" },
])("the children of a Pi with $flags have no tool that it was denied", async ({ flags, general, named }) => {
	const sandbox = await startSandbox({ script: delegatingScript });
	sandbox.write(".pi/agent/extensions/deploy.js", DEPLOY_TOOL);
	sandbox.write(".pi/agent/agents/named.md", agentFile("named", "tools: read, grep, bash, deploy"));
	const parent = startParent(sandbox, { args: flags.split(" ") });
	await parent.delegate({ tasks: [{ task: "general" }, { agent: "named", task: "named" }] });
	expect(toolsOfChild(sandbox, "general")).toEqual(general.split(" "));
	expect(toolsOfChild(sandbox, "named")).toEqual(named.split(" "));
});

test("a role's isolation and readonly are honoured, and a limit that cannot be stops the role", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	makeRepository(sandbox.project, { "app.txt": "mine\n" });
	sandbox.write(".pi/agent/agents/apart.md", agentFile("apart", "isolation: worktree"));
	sandbox.write(".pi/agent/agents/reader.md", agentFile("reader", "readonly: true"));
	sandbox.write(".pi/agent/agents/worker.md", agentFile("worker", "maxTurns: 3"));
	sandbox.write(".pi/agent/agents/Scout.md", "no frontmatter");
	sandbox.write(".pi/agent/agents/mine.md", Buffer.from(agentFile("general", "readonly: true"), "utf16le"));
	const parent = startParent(sandbox);

	const edit = "run: echo theirs > app.txt";
	expect((await parent.delegate({ agent: "apart", isolate: false, task: edit })).text).toContain("app.txt | +1 -1");
	await parent.delegate({ agent: "reader", task: `${edit} # again` });
	expect(toolsOfChild(sandbox, `${edit} # again`)).toEqual(["find", "grep", "ls", "read"]);
	expect(await parent.delegate({ agent: "worker", task: edit })).toMatchObject({
		isError: true,
		text: expect.stringContaining("cannot enforce its maxTurns"),
	});
	for (const [agent, file] of Object.entries({ scout: "Scout.md", general: "mine.md" })) {
		const text = expect.stringContaining(`${file} would replace it`);
		expect(await parent.delegate({ agent, task: edit })).toMatchObject({ isError: true, text });
	}
	expect(readFileSync(join(sandbox.project, "app.txt"), "utf8")).toBe("mine\n");
});

/** As Pi's own example of a permission gate does, it blocks without asking when Pi has no UI. */
const GATE = `export default (pi) => pi.on("tool_call", async ({ toolName, input }, { hasUI, ui }) => {
	if (toolName !== "bash") return;
	if (!hasUI) return { block: true, reason: "nobody to ask" };
	if (!(await ui.confirm("Run it?", input.command))) return { block: true, reason: "declined" };
});`;

async function askThrough(fleet, call) {
	const outcome = fleet.client.prompt("api", `call subagent ${JSON.stringify({ ...call, task: "run: echo allowed" })}`);
	const { questions } = await fleet.until("api", ({ activity }) => activity === "waiting");
	expect(questions).toMatchObject([{ title: "Subagent general: Run it?", message: "echo allowed" }]);
	return { outcome, id: questions[0].id };
}

test("a child's question reaches the inbox, its answer reaches the child, and an abort withdraws it", async () => {
	const fleet = await startFleet({ script: delegatingScript });
	fleet.write(".pi/agent/extensions/gate.js", GATE);
	await fleet.spawn("api");
	for (const [confirmed, text] of [
		[true, "ran: ran: allowed"],
		[false, "ran: ran: declined"],
	]) {
		const { outcome, id } = await askThrough(fleet, {});
		expect((await fleet.cli("inbox")).stdout).toContain("Subagent general: Run it?");
		await fleet.client.answer(id, { confirmed });
		expect((await outcome).text).toBe(text);
	}
	const { outcome } = await askThrough(fleet, {});
	await fleet.client.abort("api");
	expect((await outcome).kind).toBe("aborted");
	expect((await fleet.client.status("api")).questions).toEqual([]);
});

test("so does the question of a child in a copy, whichever machine it names", async () => {
	const { laptop, box } = await startMachines(undefined, { script: delegatingScript });
	makeRepository(laptop.project, { "app.txt": "mine\n" });
	for (const machine of [laptop, box]) machine.write(".pi/agent/extensions/gate.js", GATE);
	await laptop.spawn("api");
	for (const place of [{ isolate: true }, { machine: "box" }, { machine: "laptop" }]) {
		const { outcome, id } = await askThrough(laptop, place);
		expect((await laptop.client.list()).hosted).toBeUndefined();
		await laptop.client.answer(id, { confirmed: true });
		expect((await outcome).text).toContain("ran: ran: allowed");
	}
});

test("a question goes when its task ends, and the same question of another child stays", async () => {
	const fleet = await startFleet({ script: delegatingScript });
	makeRepository(fleet.project, { "app.txt": "mine\n" });
	fleet.write(".pi/agent/extensions/gate.js", GATE);
	await fleet.spawn("api");
	const tasks = [{}, { machine: "auto" }].map((place) => ({ ...place, task: "run: echo allowed" }));
	await fleet.client.submit("api", `call subagent ${JSON.stringify({ tasks })}`);
	await fleet.until("api", ({ questions }) => questions?.length === 2);

	await fleet.cli("shutdown");
	const { questions } = await fleet.until("api", ({ questions }) => questions?.length === 1);
	await fleet.client.answer(questions[0].id, { confirmed: true });

	const { outcome, instance } = await fleet.client.wait("api");
	expect(outcome.text).toMatch(/ran: allowed.*was shut down/s);
	expect(instance).toMatchObject({ activity: "idle", questions: [] });
});

test("the child of a Pi with no UI has none either", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	sandbox.write(".pi/agent/extensions/gate.js", GATE);
	const { stdout } = await runPi(sandbox, ["-p"], 'call subagent {"task":"run: true"}');
	expect(stdout).toContain("nobody to ask");
});

test("a child whose extension asks while Pi starts, which Pi cannot have answered, runs with no UI", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	const asks = `process.env.PI_FLEET_SUBAGENT_DEPTH && ctx.ui.confirm("Hello?", "")`;
	sandbox.write(".pi/agent/extensions/early.js", `export default (pi) => pi.on("session_start", (_, ctx) => ${asks});`);
	const { details } = await startParent(sandbox).delegate({ chain: [{ task: "one" }, { task: "two" }] });
	expect(details.results.map(({ output }) => output)).toEqual(["echo: one", "echo: two"]);
});

test("`spawn --agent` keeps a role's limits too", async () => {
	const fleet = await startFleet();
	makeRepository(fleet.project, { "app.txt": "mine\n" });
	fleet.write(".pi/agent/agents/apart.md", agentFile("apart", "isolation: worktree"));
	fleet.write(".pi/agent/agents/brief.md", agentFile("brief", "maxTurns: 3"));
	await fleet.cli("spawn", "--label", "api", "--agent", "apart");
	expect((await fleet.client.status("api")).cwd).toContain(fleet.stateDir);
	expect((await fleet.json("spawn", "--agent", "brief")).error).toContain("cannot enforce its maxTurns");
	fleet.write(".pi/agent/agents/scout.md", agentFile("scout", "readonly: true\ntools: [read"));
	expect((await fleet.json("spawn", "--agent", "scout")).error).toContain(
		"scout.md would replace it, and was not loaded",
	);
});
