import { expect, onTestFinished, test } from "vitest";
import { isRunning, kill, startFleet } from "../support/fleet.ts";
import { startMachines } from "../support/machines.ts";
import { paste } from "../support/paste.ts";

const keyOf = async ({ client }, address) => (await client.prompt(address, "run: echo $MY_KEY")).text;

test("resume and clone take the calling shell's variables, and status says whose they are", async () => {
	const fleet = await startFleet();
	const inShell = (MY_KEY, ...args) => fleet.start(args, { env: { MY_KEY, PWD: `/${MY_KEY}` } }).done;
	await inShell("wrong", "spawn", "--label", "a");
	expect((await inShell("early", "resume", "a")).stderr).toContain("keeps its environment");
	await inShell("copied", "clone", "a", "--label", "b");
	await fleet.client.stop("a");
	await inShell("corrected", "resume", "a");

	expect([await keyOf(fleet, "a"), await keyOf(fleet, "b")]).toEqual(["ran: corrected", "ran: copied"]);
	expect((await fleet.cli("status", "a")).stdout).toMatch(
		/environment +from the shell that started it, in \/corrected/,
	);
});

test("a remote resume runs that machine's envCommand again", async () => {
	const { laptop, box } = await startMachines();
	box.configure({ envCommand: "echo MY_KEY=wrong" });
	await laptop.client.spawn({ label: "a", on: "box", cwd: box.project });
	await laptop.client.stop("box:a");
	box.configure({ envCommand: "echo MY_KEY=corrected" });
	expect(await laptop.client.resume("box:a")).toMatchObject({ environment: { from: "supervisor" } });
	expect(await keyOf(laptop, "box:a")).toBe("ran: corrected");
});

test("an instance wakes with its own variables, and says so when it has to take another shell's", async () => {
	const fleet = await startFleet();
	const promptFrom = (MY_KEY) => fleet.start(["prompt", "a", "run: echo $MY_KEY"], { env: { MY_KEY } }).done;
	async function putToSleep() {
		fleet.configure({ sleepAfterSeconds: 0.1 });
		await fleet.until("a", ({ status }) => status === "stopped");
		fleet.configure({});
	}
	await fleet.start(["spawn", "--label", "a"], { env: { MY_KEY: "own" } }).done;
	await putToSleep();
	expect(await promptFrom("other")).toEqual({ code: 0, stdout: "ran: own\n", stderr: "" });

	await putToSleep();
	await fleet.cli("shutdown");
	const woken = await promptFrom("other");
	expect(woken.stderr.match(/a woke with this shell's environment/g)).toHaveLength(1);
	expect((await fleet.cli("status", "a")).stdout).toContain("from the shell that woke it");
	expect((await promptFrom("third")).stderr).toBe("");
});

test("model:level sets the thinking level of a clone, a copy and a resume", async () => {
	const { client, spawn } = await startFleet();
	await spawn("a", { thinking: "low" });
	const model = "scripted/main:high";
	const high = { model: "scripted/main", thinking: "high" };
	expect(await client.clone("a", { model })).toMatchObject(high);
	expect(await client.clone("a", { model, worktree: true })).toMatchObject(high);
	expect(await client.clone("a", { model, thinking: "medium" })).toMatchObject({ thinking: "medium" });
	await client.stop("a");
	expect(await client.resume("a", { model })).toMatchObject(high);
});

test("resume --model during another start ends on that model", async () => {
	const { client, spawn } = await startFleet();
	await spawn("a");
	await client.stop("a");
	const [, resumed] = await Promise.all([client.resume("a"), client.resume("a", { model: "scripted/small" })]);
	expect(resumed).toMatchObject({ status: "online", model: "scripted/small" });
});

test("a budget that is raised while the agent is out of reach applies, and +1 adds a dollar", async () => {
	const fleet = await startFleet();
	const { agentPid } = await fleet.spawn("a", { budget: 0.002 });
	await fleet.client.prompt("a", "spend it");
	expect(await fleet.json("prompt", "a", "more")).toMatchObject({
		code: "budget_reached",
		remedy: expect.stringContaining("`pi-fleet resume a --budget +1`"),
	});

	await kill(agentPid, "SIGSTOP");
	onTestFinished(() => isRunning(agentPid) && kill(agentPid, "SIGCONT"));
	await fleet.killSupervisor();
	expect(await fleet.json("resume", "a", "--budget", "+1")).toMatchObject({
		instance: { budget: 1.002 },
		notes: [expect.stringContaining("applies as soon as")],
	});
	await kill(agentPid, "SIGCONT");
	expect(await fleet.client.prompt("a", "more")).toMatchObject({ text: "echo: more" });
	expect(await fleet.json("clone", "a", "--budget", "+1")).toMatchObject({ code: "bad_request" });
});

test("a resume that fails leaves the budget as it was", async () => {
	const fleet = await startFleet();
	await fleet.spawn("api", { budget: 1.5 });
	await fleet.client.stop("api");
	for (const wrong of [{ model: "nope/x" }, { cwd: "/nope" }])
		await expect(fleet.client.resume("api", { addBudget: 1, ...wrong })).rejects.toThrow();
	expect((await fleet.client.resume("api", { addBudget: 1 })).budget).toBe(2.5);
});

test("prompts that a stop drops are kept for retry, and the interrupted run keeps its own task", async () => {
	const fleet = await startFleet();
	await fleet.spawn("api");
	await fleet.client.prompt("api", "earlier");
	await fleet.beginLongBash("api");
	for (const text of ["first", "second"]) await fleet.client.submit("api", text);

	await fleet.client.stop("api");

	const stopped = await fleet.until("api", ({ failures, lastTask }) => failures?.length === 2 && lastTask);
	expect([stopped.failures.map(({ task }) => task), stopped.lastTask]).toEqual([
		["first", "second"],
		expect.stringMatching(/^run: /),
	]);
	expect((await paste(fleet, (await fleet.cli("inbox")).stdout, "resume")).stdout).toMatch(/echo: first\n$/);
});

test("a broken config.json is named by a command that does not need it", async () => {
	const fleet = await startFleet();
	await fleet.client.list();
	fleet.write(`${fleet.stateDir}/config.json`, '{"warmSpares": 0,}');
	expect(await fleet.cli("list")).toMatchObject({ code: 0, stderr: expect.stringMatching(/Warning: .*config\.json/) });
});
