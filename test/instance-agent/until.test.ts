import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { echoScript } from "../../demo/scripted-model.ts";
import { isRunning, kill, startFleet } from "../support/fleet.ts";
import { git, makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { startWebhook } from "../support/notifications.ts";

/** Answers each failed check by running `command`. */
const fixingWith = (command) => (turn) => {
	if (turn.prompt.startsWith("The check") && turn.toolResult === undefined) turn.callTool("bash", { command });
	else echoScript(turn);
};
const promptsOf = ({ turns }) => turns.filter(({ toolResult }) => toolResult === undefined).map(({ prompt }) => prompt);

/** A check that hangs until the file `go` exists, and then passes if `fixed` does. */
const HANGING_CHECK = "echo $$ > ../check.pid; test -e ../go || exec sleep 600; test -e fixed";
async function pidOfCheck({ home }, not = undefined) {
	const file = join(home, "check.pid");
	const read = () => Number(existsSync(file) && readFileSync(file, "utf8"));
	await expect.poll(() => read() > 0 && read() !== not, { timeout: 30_000 }).toBe(true);
	return read();
}

test("the model goes on until the check passes, as one job with one outcome and one notification", async () => {
	const { heard, hears, notifyCommand } = await startWebhook();
	const fleet = await startFleet({
		config: { notifyCommand },
		script: fixingWith("echo x >> tries; echo >> test/a.js; echo >> check.sh"),
	});
	makeRepository(fleet.project, {
		"check.sh":
			'printf "\\033[31m%s in %s\\033[0m\\n" "$GREETING" "$PWD"; test "$(cat tries | wc -l)" -ge 2 || exit 3\n',
		"test/a.js": "",
	});
	await fleet.start(["spawn", "--label", "api"], { env: { GREETING: "hello" } }).done;
	const running = fleet.start(["--json", "prompt", "api", "do it", "--until", "sh check.sh"]);
	await fleet.until("api", ({ checking }) => checking);
	const next = await fleet.client.submit("api", "next");

	const { code, stdout, stderr } = await running.done;
	expect(code).toBe(0);
	expect(JSON.parse(stdout).outcome).toMatchObject({
		kind: "answered",
		check: { command: "sh check.sh", passed: true, rounds: 3, changedTests: ["check.sh", "test/a.js"] },
		changes: { fileCount: 3, insertions: 6, deletions: 0 },
		usage: { cost: 0.01, model: "scripted/main" },
	});
	expect(stderr).toContain("api: round 2 of 10 (check ended with code 3)");
	expect(stderr).toContain("The check passed in round 3, with changed tests: check.sh, test/a.js.");
	await fleet.client.outcome(next);
	expect(promptsOf(fleet.model)).toEqual([
		"do it",
		expect.stringMatching(`ended with code 3, in round 1 of 10[^]*\\nhello in ${fleet.project}\\n`),
		expect.stringContaining("in round 2 of 10"),
		"next",
	]);
	await hears(2);
	expect(heard.map(({ event, instance }) => [event, instance.lastCheck?.passed])).toEqual([
		["finished", true],
		["finished", undefined],
	]);
});

test("a job fails at its rounds, when nothing changes and at the budget, and says which", async () => {
	const fleet = await startFleet({ script: fixingWith("echo x >> tries") });
	await fleet.spawn("api");
	const bounded = await fleet.client.prompt("api", "run: touch a", { until: "echo nope; false", rounds: 3 });
	expect(bounded).toMatchObject({ kind: "failed", check: { passed: false, rounds: 3, limit: "rounds" } });
	expect(bounded.error).toMatch(/after 3 rounds, which is the limit. Its last line: nope$/);
	expect((await fleet.cli("list")).stdout).toContain("check failed in round 3");
	expect((await fleet.cli("logs", "api")).stdout).toContain("[failed: check failed in round 3");

	fleet.model.script = echoScript;
	const idle = await fleet.client.outcome(await fleet.client.retry("api"));
	expect(idle).toMatchObject({ kind: "failed", check: { command: "echo nope; false", rounds: 2, limit: "no_change" } });
	const slow = await fleet.client.prompt("api", "hello", { until: "sleep 600", rounds: 1, checkTimeout: 0.2 });
	expect(slow.error).toContain("did not finish in 0.2 s");

	fleet.model.script = fixingWith("echo x >> tries");
	await fleet.client.resume("api", { budget: (await fleet.client.status("api")).cost + 0.003 });
	const { outcome, code } = await fleet.json("prompt", "api", "hello", "--until", "false");
	expect(outcome).toMatchObject({ kind: "failed", check: { passed: false, rounds: 1, limit: "budget" } });
	expect(code).toBe("budget_reached");
});

test("abort and stop end a running check with its processes, and the job does not come back", async () => {
	const fleet = await startFleet();
	await fleet.spawn("api");
	const first = await fleet.client.submit("api", "one", { until: HANGING_CHECK });
	const firstPid = await pidOfCheck(fleet);
	expect((await fleet.cli("status", "api")).stdout).toMatch(/running the check, round 1 of 10/);
	await fleet.client.abort("api");
	expect(await fleet.client.outcome(first)).toMatchObject({ kind: "aborted", check: { passed: false, rounds: 0 } });
	expect(isRunning(firstPid)).toBe(false);

	const second = await fleet.client.submit("api", "two", { until: HANGING_CHECK });
	const secondPid = await pidOfCheck(fleet, firstPid);
	expect(await fleet.client.stop("api")).toMatchObject({ lastOutcome: "interrupted" });
	expect(isRunning(secondPid)).toBe(false);
	expect(await fleet.client.outcome(second)).toMatchObject({ kind: "interrupted", check: { passed: false } });
	await fleet.client.resume("api");
	await fleet.client.prompt("api", "three");
	expect(promptsOf(fleet.model)).toEqual(["one", "two", "three"]);
});

test("a job survives kill -9 during its check and during a round, and sends no message twice", async () => {
	const { heard, hears, notifyCommand } = await startWebhook();
	const fleet = await startFleet({
		config: { notifyCommand },
		script(turn) {
			if (turn.prompt.includes("cut off") && turn.toolResult === undefined)
				turn.callTool("bash", { command: "touch fixed" });
			else if (!turn.prompt.startsWith("The check")) echoScript(turn);
		},
	});
	const { agentPid } = await fleet.spawn("api");
	const outcome = fleet.client.prompt("api", "do it", { until: HANGING_CHECK });
	const checkPid = await pidOfCheck(fleet);
	fleet.write("go", "");
	await kill(agentPid);

	await fleet.model.nextTurn("The check");
	expect(isRunning(checkPid)).toBe(false);
	await kill((await fleet.client.status("api")).pid);
	expect(await outcome).toMatchObject({ kind: "answered", check: { passed: true, rounds: 2 } });
	expect(promptsOf(fleet.model)).toEqual([
		"do it",
		expect.stringContaining("round 1 of 10"),
		expect.stringContaining("cut off"),
	]);
	await hears(1);
	expect(heard.map(({ event }) => event)).toEqual(["finished"]);
});

test("a job goes on with no supervisor, and a steer during its check is checked too", async () => {
	const fleet = await startFleet({ script: fixingWith("touch fixed") });
	await fleet.spawn("api");
	fleet.write("project/fixed", "");
	const until =
		"test -e fixed; found=$?; echo $$ > ../check.pid; until test -e ../go; do sleep 0.05; done; exit $found";
	const ticket = await fleet.client.submit("api", "do it", { until });
	await pidOfCheck(fleet);
	const steer = await fleet.client.submit("api", "run: rm fixed", { steer: true });
	await fleet.model.nextTurn(({ toolResult }) => toolResult !== undefined);

	await fleet.killSupervisor();
	fleet.write("go", "");
	await fleet.model.nextTurn((turn) => turn.prompt.startsWith("The check") && turn.toolResult !== undefined);
	const outcome = await fleet.client.outcome(ticket);
	expect(outcome).toMatchObject({ kind: "answered", check: { passed: true, rounds: 2 } });
	expect(await fleet.client.outcome(steer)).toEqual(outcome);
});

test("--check is the repository's setting on any machine, and a wrong use starts nothing", async () => {
	const { laptop } = await startMachines(undefined, { script: fixingWith("touch fixed") });
	makeRepository(laptop.project, { "a.txt": "a\n" });
	for (const [flags, message] of [
		[["--prompt", "x", "--check"], "pi-fleet.check is not set"],
		[["--until", "true"], "needs --prompt"],
		[["--prompt", "x", "--rounds", "2"], "need --until or --check"],
		[["--prompt", "x", "--until", " "], "is empty"],
	])
		expect((await laptop.json("spawn", ...flags)).error).toContain(message);
	expect((await laptop.client.list()).instances).toEqual([]);

	git(laptop.project, "config", "pi-fleet.check", "test -e fixed");
	const { promptId } = await laptop.json("spawn", "--on", "box", "--prompt", "do it", "--check");
	expect((await laptop.json("wait", promptId)).outcome.check).toEqual({
		command: "test -e fixed",
		passed: true,
		rounds: 2,
	});
	expect(existsSync(join(laptop.project, "fixed"))).toBe(false);
});
