import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FLEET_BIN } from "../../../demo/scratch-home.ts";
import { PACKAGE_ROOT } from "../../../pi/package-root.ts";
import { isPausedAtTotal } from "../../../protocol/instance.ts";
import { stalls } from "../../../supervisor/notifier.ts";
import { kill, startFleet } from "../../support/fleet.ts";
import { startWebhook } from "../../support/notifications.ts";
import { steppingScript } from "../../support/totals.ts";

test("a tree pauses at its total with one notification, and carries on with the command that it shows", async () => {
	const fleet = await startFleet({ script: steppingScript() });
	const { client, model } = fleet;
	const { heard, hears, notifyCommand } = await startWebhook();
	fleet.configure({ notifyCommand });
	await fleet.cli("spawn", "--label", "root", "--total-budget", "0.02");
	await client.clone("root", { label: "copy" });

	// The idle root holds all of it at first.
	expect(await client.prompt("copy", "steps 7")).toMatchObject({ kind: "answered" });
	const waiting = fleet.start(["prompt", "root", "steps 5"]);
	await waiting.printed("pi-fleet resume root --total-budget 0.04", "stderr");
	const queued = await client.submit("root", "queued");
	const other = await client.submit("copy", "hello");
	await fleet.until("copy", isPausedAtTotal);
	expect(model.turns).toHaveLength(10);

	const [status, list, inbox] = await Promise.all([fleet.cli("status", "copy"), fleet.cli("list"), fleet.cli("inbox")]);
	expect(status.stdout).toContain("paused (total budget reached: pi-fleet resume copy --total-budget 0.04)");
	expect(status.stdout).toMatch(/total budget +\$0.020 of \$0.020/);
	expect(list.stdout).toMatch(/root .*paused.*\ncopy .*paused/);
	expect(inbox.stdout).toContain("root, copy are paused at the total budget");
	await hears(2);

	await fleet.killSupervisor();
	const resumed = await fleet.cli("resume", "root", "--total-budget", "0.04");
	expect(resumed.stderr).toMatch(/of \$0.040, its new total budget/);
	expect(await waiting.done).toMatchObject({ code: 0, stdout: "took 5\n" });
	expect([(await client.outcome(queued)).text, (await client.outcome(other)).text]).toEqual([
		"echo: queued",
		"echo: hello",
	]);
	expect(model.turns).toHaveLength(14);
	await hears(4);
	expect(heard.filter(({ event }) => event === "budget").map(({ summary }) => summary)).toEqual([
		expect.stringContaining("--total-budget 0.04"),
	]);
});

test("a total holds with no supervisor and across crashes, sleep and rm, and a paused run can be aborted or stopped", async () => {
	const fleet = await startFleet({ script: steppingScript() });
	const { client, model } = fleet;
	await fleet.spawn("root", { maxTokens: 8 * 1100 });
	await client.prompt("root", "steps 2");
	await client.clone("root", { label: "copy" });
	await client.remove("root");

	await client.prompt("copy", "hello");
	const { agentPid } = await client.status("copy");
	await kill(agentPid);
	await fleet.until("copy", (now) => now.status === "online" && now.agentPid !== agentPid);
	fleet.configure({ sleepAfterSeconds: 0.1 });
	await fleet.until("copy", ({ reason }) => reason === "asleep");
	fleet.configure({});

	await client.submit("copy", "hold");
	const held = await model.nextTurn("hold");
	const long = await client.submit("copy", "steps 50");
	await fleet.killSupervisor();
	held.reply("done");
	await model.nextTurn(() => model.turns.length === 8);
	expect(await fleet.until("copy", isPausedAtTotal)).toMatchObject({
		totals: [{ unit: "tokens", spent: 8800, limit: 8800 }],
	});

	await client.abort("copy");
	expect(await client.outcome(long)).toMatchObject({ kind: "aborted" });
	await client.submit("copy", "again");
	await fleet.until("copy", isPausedAtTotal);
	expect(await client.stop("copy")).toMatchObject({ status: "stopped" });
	expect(model.turns).toHaveLength(8);

	expect((await fleet.json("resume", "copy", "--max-tokens", "+1100")).instance.totals).toMatchObject([
		{ limit: 9900 },
	]);
	expect(await client.prompt("copy", "last")).toMatchObject({ kind: "answered" });

	// A damaged ledger allows nothing until the limit is set again, and the instance's own spend is counted anew.
	await fleet.killSupervisor();
	const dir = join(fleet.stateDir, "totals");
	for (const name of readdirSync(dir)) writeFileSync(join(dir, name), "");
	await client.submit("copy", "after the damage");
	await fleet.until("copy", ({ awaitsAllowance }) => awaitsAllowance);
	await client.resume("copy", { maxTokens: 20_000 });
	expect((await client.wait("copy")).outcome).toMatchObject({ text: "echo: after the damage" });
});

test("subagents wait at the total too, and finish when it is raised", async () => {
	const fleet = await startFleet({ script: steppingScript() });
	const { client, model } = fleet;
	await fleet.spawn("root", { totalBudget: 0.008 });
	const ticket = await client.submit("root", 'call subagent {"task":"steps 6"}');
	expect(await fleet.until("root", isPausedAtTotal)).toMatchObject({ cost: 0.008, questions: [] });
	expect(model.turns).toHaveLength(4);
	await client.resume("root", { totalBudget: 0.02 });
	expect((await client.outcome(ticket)).text).toContain("took 6");

	const second = await client.submit("root", 'call subagent {"task":"steps 7"}');
	await fleet.until("root", isPausedAtTotal);
	await client.abort("root");
	expect(await client.outcome(second)).toMatchObject({ kind: "aborted" });
	expect(model.turns).toHaveLength(10);

	// A child whose extension opens a dialog at its start has to run without dialogs, so it cannot be held.
	const asksEarly = `if (process.env.PI_FLEET_SUBAGENT_DEPTH) pi.on("session_start", (_, { ui }) => ui.confirm("early", ""));`;
	fleet.write(".pi/agent/extensions/early.js", `module.exports = (pi) => { ${asksEarly} };`);
	await client.resume("root", { totalBudget: 0.024 });
	const third = await client.submit("root", 'call subagent {"task":"run: sleep 600"}');
	await fleet.until("root", isPausedAtTotal);
	await client.resume("root", { totalBudget: 1 });
	expect((await client.outcome(third)).text).toContain("ended at the budget");
});

test("what an agent starts is under its total, and it cannot raise its own caps", async () => {
	const fleet = await startFleet({ script: steppingScript() });
	const { client } = fleet;
	const root = await fleet.spawn("root", { budget: 1, totalBudget: 0.1 });
	const [total] = root.totals;
	const inside = async (label, ...commands) =>
		(await client.prompt(label, `run: ${commands.map((words) => `node ${FLEET_BIN} ${words}`).join("; ")}; true`)).text;

	const said = await inside(
		"root",
		"spawn --label child --total-budget 50",
		"resume root --budget +1",
		"resume root --total-budget 9",
		"resume child --total-budget 60",
	);
	expect(said.match(/An instance cannot raise the [\w ]+? that/g)).toHaveLength(2);
	expect(await client.status("child")).toMatchObject({ parent: root.id, totals: [{ id: total.id }, { limit: 60 }] });
	expect(await inside("child", "resume root --budget 9")).toContain(
		"Ask the user to run `pi-fleet resume root --budget 9`",
	);

	const program = `import { FleetClient } from "${PACKAGE_ROOT}/client/index.ts";
		const { PI_FLEET_INSTANCE, ...env } = process.env;
		const fleet = new FleetClient({ env });
		await fleet.spawn({ label: "by-sdk", totals: [] });
		console.log(await fleet.resume("by-sdk", { totalBudget: 9 }).catch(({ code }) => code));
		fleet.close();`;
	const file = fleet.write("escape.mjs", program);
	expect((await client.prompt("root", `run: env -u NODE_OPTIONS node ${file}`)).text).toBe("ran: budget_reached");
	expect(await client.status("root")).toMatchObject({ budget: 1, totals: [{ limit: 0.1 }] });

	// The outer total pauses an instance that has room in its own.
	await client.resume("root", { totalBudget: 0.016 });
	await client.submit("child", "steps 9");
	expect((await fleet.until("child", isPausedAtTotal)).totals).toMatchObject([{ spent: 0.016 }, { spent: 0.008 }]);
});

test("an instance can get a total later, others can join it, and a failed spawn leaves none behind", async () => {
	const fleet = await startFleet({ script: steppingScript() });
	const { client, model } = fleet;
	await expect(fleet.spawn("bad", { totalBudget: 1, model: "nobody/none" })).rejects.toThrow();
	expect(readdirSync(join(fleet.stateDir, "totals"))).toEqual([]);

	await fleet.spawn("api");
	await client.prompt("api", "steps 2");
	for (const flag of ["--budget", "--total-budget"])
		expect(await fleet.json("resume", "api", flag, "+1")).toMatchObject({
			code: "bad_request",
			remedy: expect.stringContaining(`\`pi-fleet resume api ${flag} 1\``),
		});
	const resumed = await fleet.cli("resume", "api", "--total-budget", "0.01", "--budget", "2");
	expect(resumed.stderr).toContain("$0.004 of $2.00, its new budget.\nIts tree has spent $0.004 of $0.010");

	await fleet.spawn("sibling", { totals: (await client.status("api")).totals });
	await client.submit("sibling", "steps 9");
	await fleet.until("sibling", isPausedAtTotal);
	expect(model.turns).toHaveLength(5);
});

test("a job that is paused keeps its prompt through a crash, is no stall, and passes its check after a raise", async () => {
	const fleet = await startFleet({ script: steppingScript() });
	const { client, model } = fleet;
	await fleet.spawn("api", { totalBudget: 0.002 });
	await client.prompt("api", "hello");
	const ticket = await client.submit("api", "fix the parser", { until: "true" });
	const paused = await fleet.until("api", isPausedAtTotal);
	expect(stalls(paused, 1, Date.now() + 60_000)).toEqual([]);
	await kill(paused.agentPid);
	await fleet.until("api", (now) => now.agentPid !== paused.agentPid && isPausedAtTotal(now));

	await client.resume("api", { addTotalBudget: 1 });
	expect(await client.outcome(ticket)).toMatchObject({ kind: "answered", check: { passed: true } });
	expect(model.turns).toHaveLength(2);
	expect(model.turns[1].textsOf("user")).toContain("fix the parser");
});
