import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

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
