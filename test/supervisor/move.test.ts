import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { git, makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { paste } from "../support/paste.ts";
import { listenOnLoopback } from "../support/radius-proxies.ts";

test("an instance moves at the end of its turn, on between two workers, and back, and its work comes home", async () => {
	const { laptop, box, gpu, model } = await startMachines({ box: "worker", gpu: "worker" });
	makeRepository(laptop.project, { "a.txt": "a\n" });
	await laptop.spawn("api", { budget: 5 });
	const outcome = laptop.client.prompt("api", "hold");
	const turn = await model.nextTurn();
	const moving = laptop.start(["move", "api", "--to", "box"]);
	await moving.printed("Waiting for the turn to end", "stderr");
	turn.reply("finished first");

	expect([(await outcome).text, (await moving.done).stdout]).toEqual(["finished first", "box:api\n"]);
	expect(await laptop.client.status("box:api")).toMatchObject({ status: "online", cost: 0.002, budget: 5 });
	expect((await laptop.cli("prompt", "api", "hi")).stderr).toContain('"api" was moved to box:api.');
	expect(await laptop.json("resume", "api")).toMatchObject({ code: "moved" });
	await laptop.client.prompt("box:api", "run: echo box > relative.txt");
	expect(existsSync(join(laptop.project, "relative.txt"))).toBe(false);

	const cut = laptop.client.prompt("box:api", "hold again");
	await model.nextTurn("hold again");
	await laptop.client.move("box:api", "gpu", { now: true });
	expect((await cut).kind).toBe("aborted");
	expect(await laptop.client.move("gpu:api", "laptop")).toMatchObject({ label: "api", status: "online" });
	expect([box, gpu].map((machine) => machine.records()[0].movedTo)).toEqual(["gpu:api", "laptop:api"]);
	expect(laptop.records().map(({ label }) => label)).toEqual(["api-moved", "api"]);
	await laptop.client.pull("api");
	expect(readFileSync(join(laptop.project, "relative.txt"), "utf8")).toBe("box\n");
});

/** Two machines whose moves pause in the set-up command on the target, until the test ends the response that it gets. */
async function withPausingSetup() {
	const machines = await startMachines();
	const { project } = machines.laptop;
	const server = createServer();
	const { url } = await listenOnLoopback(server);
	makeRepository(project, { "a.txt": "a\n" });
	git(project, "config", "pi-fleet.setup", `node -e 'fetch("${url}").then(({ ok }) => process.exit(ok ? 0 : 1))'`);
	await machines.laptop.spawn("api");
	return { ...machines, paused: once(server, "request").then(([, response]) => response) };
}

test.each([
	{ status: 200, endsOn: "box" },
	{ status: 500, endsOn: "laptop" },
])("a stop during a move leaves the instance stopped on $endsOn", async ({ status, endsOn }) => {
	const { laptop, paused } = await withPausingSetup();
	const moving = laptop.cli("move", "api", "--to", "box");
	const setup = await paused;
	const stopping = laptop.client.stop("api");
	// Requests on one connection are taken in order.
	await laptop.client.status("api");
	setup.writeHead(status).end();
	expect(await stopping).toMatchObject({ machine: endsOn, status: "stopped", reason: "by request" });
	await moving;
	const { instances } = await laptop.client.list({ allMachines: true });
	expect(instances.filter((instance) => instance.status !== "stopped")).toEqual([]);
});

test("a stop while a move waits for the turn to end calls the move off", async () => {
	const { laptop, box } = await startMachines();
	await laptop.spawn("api");
	await laptop.beginLongBash("api");
	const moving = laptop.start(["move", "api", "--to", "box"]);
	await moving.printed("Waiting for the turn to end", "stderr");
	await laptop.client.stop("api");
	expect((await moving.done).stderr).toContain('"api" was stopped, so it was not moved.');
	expect((await box.client.list()).instances).toEqual([]);
});

test("two moves at once run their prompt once, and the old address says when the new one is gone", async () => {
	const { laptop, model } = await startMachines();
	await laptop.spawn("api");
	const moves = await Promise.all([1, 2].map(() => laptop.cli("move", "api", "--to", "box", "--prompt", "go on")));
	expect(moves.map(({ stdout }) => stdout)).toEqual(["box:api\n", "box:api\n"]);
	await laptop.client.wait("box:api");
	expect(model.turns.map(({ prompt }) => prompt)).toEqual(["go on"]);

	expect((await laptop.json("prompt", "api", "hi")).remedy).toContain("Use its new address, box:api.");
	await laptop.client.remove("box:api");
	expect(await laptop.json("prompt", "api", "hi")).toMatchObject({
		code: "moved",
		error: '"api" was moved to box:api. It has been removed since.',
		remedy: expect.stringMatching(/^`pi-fleet resume api --force`/),
	});
});

test("an instance's own move that fails is in the inbox", async () => {
	const { laptop, paused } = await withPausingSetup();
	await laptop.client.prompt("api", "/fleet move box");
	(await paused).writeHead(500).end();
	await laptop.until("api", ({ failures, status }) => failures && status === "online");
	expect((await laptop.cli("inbox")).stdout).toMatch(/api: "move to box" failed .*set-up/s);
});

test("a clone or a fork of an old address says that it lacks what came after the move", async () => {
	const { laptop } = await startMachines();
	await laptop.spawn("api");
	await laptop.client.prompt("api", "hello");
	expect((await laptop.client.clone("api", { label: "before" })).notes).toEqual([]);
	const [{ entryId }] = await laptop.client.places("api");
	await laptop.client.move("api", "box");

	expect((await laptop.cli("fork", "api")).stderr).toContain("It was moved to box:api.");
	for (const options of [{}, { to: "box" }]) {
		for (const { notes } of [
			await laptop.client.clone("api", options),
			await laptop.client.fork("api", entryId, options),
		])
			expect(notes[0]).toBe('"api" has left for box:api, so this copy lacks whatever it has done there.');
	}
});

test("the prompts that --now cuts short or drops are not told to resume the old address", async () => {
	const { laptop, model } = await startMachines();
	await laptop.spawn("api");
	const prompting = laptop.cli("prompt", "api", "hold on");
	await model.nextTurn("hold on");
	const queueing = laptop.cli("prompt", "api", "queued");
	await laptop.until("api", ({ queued }) => queued === 1);

	await laptop.client.move("api", "box", { now: true });

	for (const { stderr } of await Promise.all([prompting, queueing])) {
		expect(stderr).toMatch(/It (is being|was) moved to box/);
		expect(stderr).not.toContain("resume");
	}
	const [, id] = (await queueing).stderr.match(/the new address and (\w+)/);
	expect((await laptop.cli("retry", "box:api", id)).stdout).toBe("echo: queued\n");
});

test("failed prompts follow a move, with those that --now drops and names", async () => {
	const { laptop, model } = await startMachines();
	await laptop.spawn("api");
	await laptop.client.submit("api", "hold this\nin full");
	(await model.nextTurn("hold this")).fail(400, "no");
	await laptop.beginLongBash("api");
	await laptop.client.submit("api", "queued");

	expect((await laptop.cli("move", "api", "--to", "box", "--now")).stderr).toContain("Dropped from its queue: queued");

	expect((await laptop.json("inbox")).failures).toMatchObject([
		{ instance: "box:api", task: "hold this" },
		{ instance: "box:api", task: "queued" },
	]);
	const retried = paste(laptop, (await laptop.cli("inbox")).stdout, "retry");
	(await model.nextTurn("hold this\nin full")).reply("there");
	expect((await retried).stdout).toBe("there\n");
	expect((await laptop.cli("retry", "box:api")).stdout).toBe("echo: queued\n");
});
