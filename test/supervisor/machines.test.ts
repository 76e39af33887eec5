import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { kill, startFleet } from "../support/fleet.ts";
import { startMachines } from "../support/machines.ts";
import { API_KEY, callRadius, natsTest, startNats, startRadiusProcess, startTestRadius } from "../support/radius.ts";
import { listenOnLoopback, startTcpProxy } from "../support/radius-proxies.ts";

test("an operator drives a worker through a relay that sees no prompt, and the worker cannot drive back", async () => {
	const radius = await startTestRadius();
	const wire = await startTcpProxy(radius.url, { record: true });
	const laptop = await startFleet();
	const box = await startFleet({ model: laptop.model });
	await laptop.start(["init", "--radius", wire.url, "--name", "laptop"], { env: { PI_RADIUS_API_KEY: API_KEY } }).done;
	const joined = await box.start(["join", "--name", "box"], { input: (await laptop.cli("invite")).stdout }).done;
	expect(joined.stdout).toContain("laptop, and any operator added later, can now run anything here");
	expect((await laptop.json("machines")).machines).toMatchObject([
		{ name: "laptop", role: "operator", self: true },
		{ name: "box", role: "worker", reachable: true, piVersion: "1.10.0", models: ["scripted/main", "scripted/small"] },
	]);

	const spawned = await laptop.start(["spawn", "--on", "box", "--cwd", "project", "--label", "api"], {
		env: { MY_KEY: "x" },
	}).done;
	expect(spawned.stdout).toBe("box:api\n");
	const answer = await laptop.cli("prompt", "box:api", "run: echo top-secret key=$MY_KEY $PWD");
	expect(answer.stdout).toBe(`ran: top-secret key= ${box.project}\n`);
	expect((await laptop.cli("logs", "box:api")).stdout).toContain("top-secret");
	expect((await laptop.cli("list", "--all-machines")).stdout).toMatch(/box:api +\w+ +idle/);
	expect(await laptop.json("clone", "box:api")).toMatchObject({ instance: { machine: "box", label: "api-2" } });
	expect(await laptop.json("rm", "box:api-2")).toMatchObject({ ok: true });
	expect((await laptop.client.list()).instances).toEqual([]);
	expect(wire.recorded().includes("top-secret")).toBe(false);

	await box.spawnExtended("asker");
	const asking = laptop.client.prompt("box:asker", "/confirm");
	await laptop.until("box:asker", ({ activity }) => activity === "waiting");
	const { questions } = await laptop.json("inbox");
	await laptop.cli("answer", questions[0].id, "--no");
	expect((await asking).text).toBe("confirmed: false");

	for (const args of [
		["prompt", "laptop:x", "hi"],
		["spawn", "--on", "laptop"],
		["clone", "api", "--to", "laptop"],
	]) {
		expect(await box.json(...args)).toMatchObject({ ok: false, code: "not_operator" });
	}

	const following = laptop.start(["logs", "box:api", "-f"]);
	await following.printed("top-secret");
	expect((await laptop.cli("revoke", "box")).stdout).toBe("Revoked box.\nAcknowledged by: laptop\n");
	expect(await following.done).toMatchObject({ code: 1, stderr: expect.stringContaining('no machine called "box"') });
	expect((await box.client.prompt("api", "still local")).kind).toBe("answered");
});

test("a prompt and a follower carry on across a radius restart and both supervisors being killed", async () => {
	const radius = await startRadiusProcess();
	const { laptop, box, model } = await startMachines({ box: "worker" }, { radiusUrls: [radius.url] });
	await box.spawn("api");
	const machineId = () => JSON.parse(readFileSync(join(box.stateDir, "machine.json"), "utf8")).id;
	await box.until("api", ({ radiusPiId }) => radiusPiId);
	const idBefore = machineId();
	const waiter = laptop.start(["prompt", "box:api", "hold"]);
	const follower = laptop.start(["logs", "box:api", "-f"]);
	const turn = await model.nextTurn();
	turn.say("one ");
	await follower.printed("one ");

	await radius.stop();
	turn.say("two ");
	await waiter.printed("Waiting for box, which is unreachable.", "stderr");
	await radius.start();
	await follower.printed("two ");
	await Promise.all([laptop.killSupervisor(), box.killSupervisor()]);
	turn.reply("three");
	await box.client.list();

	expect(await waiter.done).toMatchObject({ code: 0, stdout: "one two three\n" });
	await follower.printed("three\n");
	expect(follower.output.stdout).toBe("\nuser: hold\n\nassistant: one two three\n");
	expect([model.turns.length, machineId()]).toEqual([1, idBefore]);
	expect((await laptop.client.list({ allMachines: true })).instances).toMatchObject([{ machine: "box", label: "api" }]);
});

test("a silent machine is unreachable with its last known instances, also for a new supervisor, and comes back unaided", async () => {
	const { laptop, box } = await startMachines();
	await box.spawn("api");
	await laptop.until("box:api", ({ status }) => status === "online");
	await kill(box.supervisorPid(), "SIGSTOP");
	try {
		const { instances, warnings } = await laptop.client.list({ allMachines: true });
		expect(instances).toMatchObject([{ label: "api", status: "online", unreachableSince: expect.any(String) }]);
		expect(warnings).toEqual([expect.stringContaining("box is unreachable")]);
		await laptop.cli("shutdown");
		expect((await laptop.cli("list", "--all-machines")).stdout).toMatch(/box:api +\w+ +unreachable .*last seen/);
		expect(await laptop.json("prompt", "box:api", "hi")).toMatchObject({ code: "unreachable" });
	} finally {
		await kill(box.supervisorPid(), "SIGCONT");
	}
	for await (const { instances } of laptop.client.watch({ allMachines: true }))
		if (instances.some((one) => !one.unreachableSince)) break;
	expect((await laptop.client.prompt("box:api", "back")).text).toBe("echo: back");
});

natsTest("with two radius processes on NATS, killing one mid-stream loses and repeats nothing", async () => {
	const nats = await startNats();
	const [first, second] = await Promise.all([
		startRadiusProcess({ nats: nats.url }),
		startRadiusProcess({ nats: nats.url }),
	]);
	const { laptop, box, model } = await startMachines({ box: "worker" }, { radiusUrls: [first.url, second.url] });
	await box.spawn("api");
	const events = await laptop.client.events("box:api");
	const outcome = laptop.client.prompt("box:api", "hold");
	const turn = await model.nextTurn();
	const words = Array.from({ length: 40 }, (_, n) => `${n} `);
	turn.say(words[0]);

	const heard = [];
	for await (const { event } of events) {
		if (event.type === "agent_settled") break;
		if (event.assistantMessageEvent?.type !== "text_delta") continue;
		heard.push(event.assistantMessageEvent.delta);
		if (heard.length === 20) void first.stop();
		if (heard.length < words.length) turn.say(words[heard.length]);
		else turn.finish();
	}
	expect([heard, (await outcome).text, model.turns.length]).toEqual([words, words.join(""), 1]);
});

test("nothing is contacted until radius is configured, and one that hangs delays no local work", async () => {
	const requests = [];
	const hanging = await listenOnLoopback(createServer((request) => requests.push(request.url)));
	const fleet = await startFleet();
	fleet.write(
		".pi/agent/auth.json",
		JSON.stringify({ radius: { type: "oauth", access: "a", refresh: "r", expires: 2 ** 52 } }),
	);
	const env = { PI_RADIUS_URL: hanging.url, RADIUS_API_KEY: "for-models" };
	const run = async (...args) => (await fleet.start(args, { env }).done).code;
	const workday = async (label) => [
		await run("spawn", "--label", label, "--model", "scripted/main"),
		await run("stop", label),
		await run("shutdown"),
	];

	expect([await workday("quiet"), requests]).toEqual([[0, 0, 0], []]);
	env.PI_RADIUS_API_KEY = API_KEY;
	expect([await workday("announced"), requests[0]]).toEqual([[0, 0, 0], "/v1/machines/register"]);
});

test("the key for a fleet's own radius is not sent to the default one by the supervisor that `init` or `join` starts", async () => {
	const requests = [];
	const other = await listenOnLoopback(createServer((request) => requests.push(request.url)));
	const radius = await startTestRadius();
	const fleet = await startFleet();
	const env = { PI_RADIUS_URL: other.url, PI_RADIUS_API_KEY: API_KEY };

	const { code } = await fleet.start(["init", "--radius", radius.url, "--name", "laptop"], { env }).done;
	const box = await startFleet();
	const joined = await box.start(["join", "--name", "box"], { env, input: (await fleet.cli("invite")).stdout }).done;
	for (const machine of [fleet, box]) await machine.cli("shutdown");

	expect([code, joined.code, requests]).toEqual([0, 0, []]);
});

test("with the key alone, instances are announced while they are online, and a refused key shows with its remedy", async () => {
	const radius = await startTestRadius();
	const fleet = await startFleet();
	const withKey = (key) => ({ env: { PI_RADIUS_URL: radius.url, PI_RADIUS_API_KEY: key } });
	expect((await fleet.start(["machines"], withKey("wrong")).done).stdout).toMatch(
		/refused the credential\. Set PI_RADIUS_API_KEY/,
	);
	await fleet.cli("shutdown");

	await fleet.start(["spawn", "--label", "seen"], withKey(API_KEY)).done;
	const { radiusPiId } = await fleet.until("seen", (instance) => instance.radiusPiId);
	expect(JSON.stringify(await callRadius(radius.url, "pis"))).toContain(radiusPiId);
});
