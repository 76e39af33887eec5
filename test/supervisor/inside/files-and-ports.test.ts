import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readdirSync, readFileSync, readlinkSync, statSync, symlinkSync, truncateSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { GIB, MIB } from "../../../protocol/limits.ts";
import { startMachines } from "../../support/machines.ts";

const HAS_IPV6 = Object.values(networkInterfaces()).some((all) => all.some(({ address }) => address === "::1"));

async function listen(server, host) {
	await once(server.listen(0, host), "listening");
	onTestFinished(() => void server.close());
	return server.address().port;
}

test("get and put copy folders between machines, and an interrupted copy keeps the file that was there", async () => {
	const { laptop, box } = await startMachines();
	await box.spawn("far");
	const big = randomBytes(3 * MIB);
	box.write("project/out/deep/big.bin", big);
	chmodSync(box.write("project/out/run é.sh", "true"), 0o751);
	symlinkSync("deep/big.bin", join(box.project, "out/link"));

	expect(await laptop.cli("get", "box:far", "out")).toMatchObject({
		code: 0,
		stdout: expect.stringMatching(/^Copied 3 files \(3.1 MB\) to .*project\/out\.\n$/),
		stderr: "Copying out\n",
	});
	expect(await laptop.json("put", "box:far", "out", "back")).toMatchObject({ files: 3, bytes: big.length + 4 });
	const back = join(box.project, "back");
	expect(readFileSync(join(back, "deep/big.bin")).equals(big)).toBe(true);
	expect(statSync(join(back, "run é.sh")).mode & 0o777).toBe(0o751);
	expect(readlinkSync(join(back, "link"))).toBe("deep/big.bin");
	for (const verb of ["get", "put"]) {
		const missing = await laptop.json(verb, "box:far", "missing");
		expect(missing).toMatchObject({ code: "copy_failed", error: expect.stringContaining("missing: no such file") });
		expect(await laptop.json(verb, "box:far", ".")).toMatchObject({ code: "bad_request" });
	}

	for (const [verb, from, to] of [
		["get", box, laptop],
		["put", laptop, box],
	]) {
		truncateSync(from.write(`project/${verb}.bin`, ""), 20 * GIB);
		const old = to.write(`project/${verb}/${verb}.bin`, "old");
		const names = () => readdirSync(join(to.project, verb));
		const copy = laptop.start([verb, "box:far", `${verb}.bin`, verb]);
		await expect.poll(names, { timeout: 30_000 }).toHaveLength(2);
		copy.child.kill("SIGINT");
		expect(await copy.done).toMatchObject({ code: 1, stderr: expect.stringContaining("interrupted") });
		await expect.poll(names, { timeout: 30_000 }).toHaveLength(1);
		expect(readFileSync(old, "utf8")).toBe("old");
	}
});

test("forward carries HTTP, WebSockets and half-closed connections, and outlasts the supervisor", async () => {
	const { laptop, box } = await startMachines();
	await box.spawn("far");
	const http = createHttpServer((request, response) => response.setHeader("connection", "close").end(request.url));
	new WebSocketServer({ server: http }).on("connection", (socket) => socket.on("message", (data) => socket.send(data)));
	const port = await listen(http, HAS_IPV6 ? "::1" : "127.0.0.1");

	// Both machines are this host, so the same port is taken here.
	const command = laptop.start(["forward", "box:far", `${port}`]);
	await command.printed("\n");
	const url = command.output.stdout.trim();
	expect(Number(new URL(url).port)).not.toBe(port);
	const page = () => fetch(`${url}/page`).then((response) => response.text(), String);
	expect(await page()).toBe("/page");
	const webSocket = new WebSocket(url);
	await once(webSocket, "open");
	webSocket.send("reload");
	expect(`${(await once(webSocket, "message"))[0]}`).toBe("reload");

	await Promise.all([once(webSocket, "close"), laptop.killSupervisor()]);
	await expect.poll(page, { timeout: 30_000 }).toBe("/page");
	expect(await laptop.json("forward", "box:far", `${port}`, `${port}`)).toMatchObject({ code: "port_unavailable" });
	expect(await laptop.json("forward", "box:far", "http")).toMatchObject({ code: "bad_request" });
	http.close();
	expect(await page()).toContain("fetch failed");
	await command.printed(`Nothing answers on port ${port}`, "stderr");
	command.child.kill("SIGINT");
	expect((await command.done).code).toBe(0);

	// This server answers only once the client has finished sending.
	const echo = createServer({ allowHalfOpen: true }, async (socket) =>
		socket.end(await buffer(socket.iterator({ destroyOnReturn: false }))),
	);
	const { localPort } = await box.client.forward("far", await listen(echo, "127.0.0.1"));
	const sent = randomBytes(3 * MIB);
	expect((await buffer(connect(localPort, "127.0.0.1").end(sent))).equals(sent)).toBe(true);
	box.client.close();
	await expect(once(connect(localPort, "127.0.0.1"), "connect")).rejects.toThrow("ECONNREFUSED");
});
