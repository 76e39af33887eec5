import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pino } from "pino";
import { expect, onTestFinished } from "vitest";
import * as z from "zod";
import { NatsCluster } from "../../radius/server/nats-cluster.ts";
import {
	callRadius,
	closed,
	echo,
	natsTest,
	pairMeshes,
	startMachine,
	startNats,
	startRadiusProcess,
	startTestRadius,
} from "../support/radius.ts";

const PATIENT = { timeout: 20_000 };
const echoOnce = async ({ mesh }, name) => echo(await mesh.dial(name), "hello");

natsTest("two radius processes serve one fleet, and it carries on when one is killed mid-stream", async () => {
	const nats = await startNats();
	const [first, second] = await Promise.all([1, 2].map(() => startRadiusProcess({ nats: nats.url })));
	const { laptop, box, stranded } = await pairMeshes([first.url, second.url], { box: "worker", stranded: "worker" });
	await stranded.restart([first.url]);
	await laptop.restart([second.url]);
	await startMachine().mesh.join({ name: "late", token: (await laptop.mesh.invite("worker")).token });

	const payload = randomBytes(8 * 1024 * 1024);
	const whole = await laptop.mesh.dial("box");
	whole.write(payload);
	let echoed = 0;
	for await (const chunk of whole) {
		expect(chunk.equals(payload.subarray(echoed, echoed + chunk.length))).toBe(true);
		echoed += chunk.length;
		if (echoed === payload.length) break;
	}
	expect(echoed).toBe(payload.length);

	const [interrupted, orphaned] = [await laptop.mesh.dial("box"), await laptop.mesh.dial("stranded")];
	interrupted.write(payload);
	await once(interrupted, "readable");
	await first.stop();
	await expect(buffer(interrupted)).rejects.toThrow();
	await closed(orphaned);
	await expect(laptop.mesh.dial("stranded")).rejects.toThrow("not connected to radius");

	await box.until(({ link }) => link.url === second.url);
	expect(await echoOnce(laptop, "box")).toBe("hello");
});

natsTest("presence and revocations reach every process, even one that starts later with no data", async () => {
	const { url: natsUrl } = await startNats();
	const [first, second] = [await startTestRadius({ natsUrl }), await startTestRadius({ natsUrl })];
	const { laptop, box, desk } = await pairMeshes(first.url, { box: "worker", desk: "operator" });
	await desk.restart([second.url]);
	const file = join(desk.stateDir, "fleet.json");
	const [before, revokedAccess] = [readFileSync(file), desk.mesh.presenceAccess];
	const access = box.mesh.presenceAccess;
	const { id } = await callRadius(first.url, "machines/register", { ...access, body: {} });
	const heartbeatAt = async ({ url }) =>
		(await callRadius(url, `machines/${id}/heartbeat`, { ...access, body: {} })).status;
	await expect.poll(() => heartbeatAt(second), PATIENT).toBe(200);

	const stream = await desk.mesh.dial("box");
	await laptop.mesh.revoke("desk");
	await closed(stream);
	await desk.until(({ self }) => !self);

	const third = await startTestRadius({ natsUrl });
	expect(await heartbeatAt(third)).toBe(200);
	expect((await callRadius(third.url, "machines", revokedAccess)).status).toBe(401);
	writeFileSync(file, before);
	await desk.restart([third.url]);
	expect(desk.mesh.link.failure.code).toBe("revoked");
});

natsTest("losing NATS resets the streams that crossed it, shows in /healthz, and heals unaided", async () => {
	const nats = await startNats();
	const [first, second] = [await startTestRadius({ natsUrl: nats.url }), await startTestRadius({ natsUrl: nats.url })];
	const { laptop, far } = await pairMeshes(first.url, { near: "worker", far: "worker" });
	await far.restart([second.url]);
	await laptop.sees("far");
	await expect.poll(() => echoOnce(laptop, "far"), PATIENT).toBe("hello");
	const [local, crossing] = [await laptop.mesh.dial("near"), await laptop.mesh.dial("far")];

	await nats.stop();
	await closed(crossing);
	expect((await fetch(`${first.url}/healthz`)).status).toBe(503);
	await expect(startTestRadius({ natsUrl: nats.url })).rejects.toThrow("Cannot connect to NATS");

	await nats.start();
	await expect.poll(() => echoOnce(laptop, "far"), PATIENT).toBe("hello");
	expect(await echo(local, "never noticed")).toBe("never noticed");
});

natsTest("a renewal arrives by itself, is never overtaken, and is dropped once it no longer holds", async () => {
	const nats = await startNats();
	const connect = () => NatsCluster.connect(nats.url, "renewals", pino({ enabled: false }));
	const [sender, receiver] = [await connect(), await connect()];
	onTestFinished(() => Promise.all([sender.close(), receiver.close()]));
	const heard = [];
	receiver.subscribe("presence", z.string(), (message) => heard.push(message));
	await receiver.join();

	let holds = true;
	sender.renew("presence", "first", () => true);
	sender.renew("presence", "ended meanwhile", () => holds);
	holds = false;
	sender.publish("presence", "news");
	sender.renew("presence", "last", () => true);
	await expect.poll(() => heard, PATIENT).toEqual(["first", "news", "last"]);
});
