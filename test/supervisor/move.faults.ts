import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isRunning } from "../support/fleet.ts";
import { git, makeRepository, writeFiles } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { startRadiusProcess } from "../support/radius.ts";
import { listenOnLoopback } from "../support/radius-proxies.ts";

const STEPS = ["waiting for the turn", "stopped", "received", "starting"];

test.each(["source", "target", "radius"])(
	"killing the %s at each step of a move leaves one owner and the whole copy",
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
			`module.exports = (pi) => pi.on("session_start", () => process.env.PI_FLEET_INSTANCE && fetch("${url}/starting"));`,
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
