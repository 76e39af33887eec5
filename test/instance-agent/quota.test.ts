import { expect, test } from "vitest";
import { echoScript } from "../../demo/scripted-model.ts";
import { planWait } from "../../instance-agent/job/outage.ts";
import { kill, startFleet } from "../support/fleet.ts";
import { addHostedProviders, HOSTED_MODELS } from "../support/hosted-providers.ts";

const HOUR_MS = 3_600_000;
const limitedFor = (seconds) => (turn) => turn.rateLimit(seconds);
const untilWaiting = (fleet, address) => fleet.until(address, ({ resumeAt }) => resumeAt);
/** Limits only scripted/main. */
const mainIsLimited = (turn) => (turn.request.model === "main" ? turn.rateLimit(3600) : echoScript(turn));

test.each(HOSTED_MODELS)(
	"on $protocol a job waits until the provider's reset, and then continues",
	async ({ model, triesWhenLimited }) => {
		const fleet = await startFleet({ script: limitedFor(3600) });
		addHostedProviders(fleet);
		await fleet.spawn("api", { model, waitForQuota: true });
		const ticket = await fleet.client.submit("api", "the task");
		const queued = await fleet.client.submit("api", "the next");
		const { resumeAt, doing, lastOutcome } = await untilWaiting(fleet, "api");
		expect([doing, lastOutcome]).toEqual(["waiting for quota", undefined]);
		expect(Math.abs(Date.parse(resumeAt) - Date.now() - HOUR_MS)).toBeLessThan(90_000);
		expect(fleet.model.turns).toHaveLength(triesWhenLimited);

		fleet.model.script = echoScript;
		await fleet.client.resume("api");
		expect(await fleet.client.outcome(ticket)).toMatchObject({
			kind: "answered",
			text: expect.stringContaining("Continue"),
		});
		expect(await fleet.client.outcome(queued)).toMatchObject({ text: "echo: the next" });
		expect(fleet.model.turns.at(-1).body.match(/the task"/g)).toHaveLength(1);
		expect(fleet.model.refusals).toEqual([]);
	},
);

test("a wait survives kill -9, and ends by itself with no supervisor", async () => {
	const fleet = await startFleet({ script: limitedFor(8) });
	const { agentPid } = await fleet.spawn("api");
	const ticket = await fleet.client.submit("api", "the task", { until: "true" });
	const { resumeAt } = await untilWaiting(fleet, "api");
	fleet.model.script = echoScript;
	await kill(agentPid);
	await fleet.until("api", (now) => now.agentPid !== agentPid && now.status === "online");
	await fleet.killSupervisor();

	await fleet.model.nextTurn("Continue the task");
	expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(resumeAt));
	expect(await fleet.client.outcome(ticket)).toMatchObject({ kind: "answered", check: { passed: true, rounds: 1 } });
});

test("a wait shows in list, and gives way to abort and to another model", async () => {
	const fleet = await startFleet({ script: mainIsLimited });
	await fleet.spawn("api");
	expect(await fleet.client.prompt("api", "without waiting")).toMatchObject({ kind: "failed" });
	expect((await fleet.json("resume", "api", "--wait-for-quota")).instance.waitForQuota).toBe(true);
	const first = await fleet.client.submit("api", "one");
	await untilWaiting(fleet, "api");
	await fleet.client.submit("api", "held");
	expect((await fleet.cli("list")).stdout).toMatch(/waiting for quota until \d\d:\d\d, 1 queued/);
	expect(await fleet.client.abort("api")).toEqual({ wasBusy: true, dropped: ["held"] });
	expect(await fleet.client.outcome(first)).toMatchObject({ kind: "aborted" });

	const second = await fleet.client.submit("api", "two");
	await untilWaiting(fleet, "api");
	expect(await fleet.json("resume", "api", "--model", "nothing")).toMatchObject({ code: "model_unavailable" });
	await fleet.cli("resume", "api", "--model", "small");
	expect(await fleet.client.outcome(second)).toMatchObject({ kind: "answered", usage: { model: "scripted/small" } });
	expect(await fleet.client.clone("api")).toMatchObject({ model: "scripted/small", waitForQuota: true });
});

test("a bad key fails at once, while an overloaded provider and a lost connection are waited for", async () => {
	const fleet = await startFleet({ script: (turn) => turn.fail(401, "Incorrect API key provided") });
	await fleet.spawn("api", { waitForQuota: true });
	expect(await fleet.client.prompt("api", "one")).toMatchObject({
		kind: "failed",
		error: expect.stringContaining("API key"),
	});

	fleet.model.script = (turn) => turn.fail(529, "Overloaded");
	await fleet.client.submit("api", "two");
	expect(await untilWaiting(fleet, "api")).toMatchObject({ doing: "waiting for the provider" });
	await fleet.client.abort("api");
	fleet.model.close();
	await fleet.client.submit("api", "three");
	expect(await untilWaiting(fleet, "api")).toMatchObject({ doing: "waiting for the network" });
});

test("a fallback model finishes the job and says so, and the next job starts on the instance's own", async () => {
	const fleet = await startFleet({ script: mainIsLimited });
	expect(await fleet.json("spawn", "--fallback-model", "nothing")).toMatchObject({
		code: "model_unavailable",
		remedy: expect.not.stringContaining(" --model"),
	});
	await fleet.cli("spawn", "--label", "api", "--thinking", "high", "--fallback-model", "scripted/small");
	const { code, stdout, stderr } = await fleet.cli("prompt", "api", "the task");
	expect([code, stderr]).toEqual([0, "It carried on with the fallback model scripted/small.\n"]);
	expect(stdout).toMatch(/scripted\/main failed .* so scripted\/small takes over/);
	expect(await fleet.client.status("api")).toMatchObject({ model: "scripted/main", thinking: "high" });
});

const quota = (resetAtMs = undefined) => ({ of: "quota", resetAtMs });
const since = (sinceMs, waits) => ({ of: "quota", sinceMs, waits, resumeAtMs: 0 });

test.each([
	{ story: "the reset time is used", failure: quota(HOUR_MS), jitter: 0, resumeAtMs: HOUR_MS },
	{ story: "a long wait is spread over a minute", failure: quota(HOUR_MS), jitter: 0.5, resumeAtMs: HOUR_MS + 30_000 },
	{ story: "a short wait is spread over seconds", failure: quota(1000), jitter: 0.5, resumeAtMs: 2500 },
	{ story: "with no reset time it backs off", failure: quota(), earlier: since(0, 2), jitter: 0, resumeAtMs: 20_000 },
	{ story: "the back-off ends at 15 minutes", failure: quota(), earlier: since(0, 40), jitter: 1, resumeAtMs: 900_000 },
	{
		story: "a reset that keeps being wrong backs off",
		failure: quota(1000),
		earlier: since(0, 5),
		jitter: 0,
		resumeAtMs: 80_000,
	},
	{ story: "it gives up after a day", failure: quota(), earlier: since(-24 * HOUR_MS, 90), jitter: 0 },
	{ story: "it gives up at once on a reset next week", failure: quota(100 * HOUR_MS), jitter: 0 },
])("$story", ({ failure, earlier, jitter, resumeAtMs }) => {
	const expected = resumeAtMs ? { action: "wait", outage: { resumeAtMs } } : { action: "give_up" };
	expect(planWait(failure, earlier, 0, jitter)).toMatchObject(expected);
});
