import { expect, test } from "vitest";
import { echoScript } from "../../demo/scripted-model.ts";
import { kill, startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { PIXEL } from "../support/image.ts";
import { startMachines } from "../support/machines.ts";

const imagesIn = (turn) => JSON.stringify(JSON.parse(turn.body).messages.at(-1)).match(/data:image\/[^"]+/g);
const SENT = [`data:image/png;base64,${PIXEL.data}`];

test("an image reaches the model on another machine, from a queue after a crash, and in a retry", async () => {
	const { laptop, model } = await startMachines();
	makeRepository(laptop.project, { "a.txt": "a\n" });
	const file = laptop.write("really a png.jpg", Buffer.from(PIXEL.data, "base64"));
	await laptop.cli("spawn", "--on", "box", "--label", "ui", "--prompt", "hold this", "--image", file);
	expect(imagesIn(await model.nextTurn("hold this"))).toEqual(SENT);

	model.script = (turn) => turn.fail(400, "No.");
	const ticket = await laptop.client.submit("box:ui", "queued", { images: [PIXEL, PIXEL] });
	await kill((await laptop.client.status("box:ui")).agentPid);
	expect(await laptop.client.outcome(ticket)).toMatchObject({ kind: "failed" });
	expect(imagesIn(await model.nextTurn("queued"))).toEqual([...SENT, ...SENT]);

	model.script = echoScript;
	expect(await laptop.cli("retry", "box:ui")).toMatchObject({ code: 0 });
	expect(imagesIn(await model.nextTurn("queued"))).toEqual([...SENT, ...SENT]);
});

test("an image that cannot be sent is refused with its cause, and the prompt does not run", async () => {
	const fleet = await startFleet();
	await fleet.spawn("ui", { model: "scripted/small" });
	const refusalOf = async (file) => (await fleet.cli("prompt", "ui", "look", "--image", file)).stderr;
	expect(await refusalOf(fleet.write("a.png", Buffer.from(PIXEL.data, "base64")))).toContain(
		"scripted/small takes no images",
	);
	expect(await refusalOf(fleet.write("b.png", "<svg/>"))).toContain("is not a PNG, JPEG, GIF or WebP");
	expect(await refusalOf("missing.png")).toMatch(/cannot be read.*missing\.png/);
	expect(await refusalOf(fleet.project)).toContain("not a regular file");
	expect(await refusalOf(fleet.write("c.png", Buffer.alloc(25 * 2 ** 20)))).toContain("24 MiB");
	expect(fleet.model.turns).toEqual([]);
});
