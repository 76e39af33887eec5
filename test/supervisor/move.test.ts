import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRunning } from "../support/fleet.ts";
import { git, makeRepository, writeFiles } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { startRadiusProcess } from "../support/radius.ts";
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

const STEPS = ["waiting for the turn", "stopped", "received", "starting"];

test.each(["source", "target", "radius"])(
	"killing the %s at each step of a move leaves one owner and the whole copy",
	{ timeout: 240_000 },
	async (victim) => {
		const radius = await startRadiusProcess();
		const { laptop, box, model } = await startMachines({ box: "worker" }, { radiusUrls: [radius.url] });
		// The set-up command and the new Pi's start hook each ask this server, which holds one of them up once.
		let heldPath = "";
		const gate = createServer((request, response) =>
			request.url === heldPath ? gate.emit("held", response) : response.end(),
		);
		const { url } = await listenOnLoopback(gate);
		makeRepository(laptop.project, { "a.txt": "a\n" });
		git(laptop.project, "config", "pi-fleet.setup", `node -e 'fetch("${url}/received")'`);
		writeFiles(laptop.project, { "dirty.txt": "uncommitted\n" });
		box.write(
			".pi/agent/extensions/gate.js",
			`export default (pi) => pi.on("session_start", () => process.env.PI_FLEET_INSTANCE && fetch("${url}/starting"));`,
		);

		const strike = {
			source: () => laptop.killSupervisor(),
			target: () => box.killSupervisor().then(() => box.client.list()),
			radius: () => radius.stop().then(() => radius.start()),
		}[victim];

		for (const [number, step] of STEPS.entries()) {
			const label = `job${number}`;
			const { pid } = await laptop.spawn(label);
			await laptop.client.submit(label, `hold ${label}`);
			const turn = await model.nextTurn(label);
			const waiting = Promise.withResolvers();
			const onProgress = (progress) => progress.step.startsWith("Waiting") && waiting.resolve();
			const moved = laptop.client.move(label, "box", { onProgress });
			heldPath = `/${step}`;
			await waiting.promise;
			if (step === "waiting for the turn") await strike();
			turn.reply("done");
			if (step === "stopped") await laptop.until(label, ({ moving }) => moving).then(strike);
			if (step === "received" || step === "starting") {
				const [response] = await once(gate, "held");
				heldPath = "";
				expect(isRunning(pid)).toBe(false);
				await strike();
				// The target's Pi exists and may yet come online, so the source must stay stopped.
				if (step === "starting") await expect(laptop.client.resume(label)).rejects.toMatchObject({ code: "moving" });
				response.end();
			}

			const { cwd, id } = await moved;
			expect(await laptop.until(label, ({ movedTo }) => movedTo)).toMatchObject({
				status: "stopped",
				movedTo: `box:${label}`,
			});
			expect((await box.client.list()).instances.slice(number)).toMatchObject([{ id, status: "online" }]);
			expect(readFileSync(join(cwd, "dirty.txt"), "utf8")).toBe("uncommitted\n");
			expect(readFileSync(box.records()[number].sessionFile, "utf8")).toMatch(new RegExp(`hold ${label}[^]*"done"`));
			await box.client.stop(id);
		}
		expect(model.turns).toHaveLength(STEPS.length);
	},
);
