import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { FleetError } from "../../protocol/errors.ts";
import { encodeFrame } from "../../protocol/framing.ts";
import { Caller } from "../../protocol/peer/caller.ts";
import { serve } from "../../protocol/peer/serve.ts";

const bytes = z.instanceof(Uint8Array);
const api = {
	double: { params: z.object({ n: z.number() }), result: z.number() },
	hang: { params: z.object({}), result: z.null() },
	flood: { params: z.object({}), item: bytes },
	count: { params: z.object({}), input: bytes, result: z.number() },
};

async function dial(accept) {
	const server = createServer(accept);
	await once(server.listen(0, "127.0.0.1"), "listening");
	const socket = connect(server.address().port, "127.0.0.1");
	onTestFinished(() => {
		socket.destroy();
		server.close();
	});
	return socket;
}

async function pair(handlers) {
	const socket = await dial((accepted) => serve(accepted, api, { double: ({ n }) => 2 * n, ...handlers }));
	return { socket, caller: await Caller.open(socket, api) };
}

test("a request overtakes one that is still running, and cancelling reaches its handler", async () => {
	const cancelled = Promise.withResolvers();
	const { caller } = await pair({ hang: (_, signal) => once(signal, "abort").then(() => cancelled.resolve()) });
	const patience = new AbortController();
	const hanging = caller.call("hang", {}, patience.signal);

	expect(await caller.call("double", { n: 21 })).toBe(42);
	patience.abort(new Error("enough"));
	await expect(hanging).rejects.toThrow("enough");
	await cancelled.promise;
});

test("unknown fields are ignored, and bad params and unknown methods fail only their own request", async () => {
	const { caller } = await pair({});
	await expect(caller.call("double", { n: "x" })).rejects.toMatchObject({ code: "bad_request" });
	await expect(caller.call("constructor", {})).rejects.toMatchObject({ code: "incompatible" });
	expect(await caller.call("double", { n: 1, fromTheFuture: true })).toBe(2);
});

test("an error keeps its code and remedy", async () => {
	const { caller } = await pair({
		hang: () => Promise.reject(new FleetError("label_taken", "Taken.", { remedy: "Rename." })),
	});
	await expect(caller.call("hang", {})).rejects.toMatchObject({
		code: "label_taken",
		message: "Taken.",
		remedy: "Rename.",
	});
});

test("a stream that nobody reads stops at its window, and holds up no other request", async () => {
	let produced = 0;
	const { caller } = await pair({
		async *flood() {
			for (; produced < 1000; produced++) yield Buffer.alloc(64 * 1024);
		},
	});
	const stream = caller.stream("flood", {});
	await stream.next();
	for (let n = 0; n < 20; n++) await caller.call("double", { n });
	expect(produced).toBeLessThan(10);
	expect(await Array.fromAsync(stream)).toHaveLength(999);
});

test("a lost connection is an error, never the end of a stream", async () => {
	const { caller, socket } = await pair({
		async *flood(_, signal) {
			yield Buffer.alloc(1);
			await once(signal, "abort");
		},
	});
	const stream = caller.stream("flood", {});
	await stream.next();
	socket.destroy();
	await expect(stream.next()).rejects.toMatchObject({ code: "disconnected" });
});

test("an upload arrives whole, and one whose source fails is not taken for complete", async () => {
	const received = [];
	const { caller } = await pair({
		count(_, _signal, input) {
			received.push(Array.fromAsync(input, (chunk) => chunk.length).then((sizes) => sizes.reduce((a, b) => a + b)));
			return received.at(-1);
		},
	});
	async function* chunks(failure) {
		for (let n = 0; n < 100; n++) yield Buffer.alloc(50_000);
		if (failure) throw failure;
	}
	expect(await caller.upload("count", {}, chunks())).toBe(5_000_000);
	await expect(caller.upload("count", {}, chunks(new Error("disk failed")))).rejects.toThrow("disk failed");
	await expect(received[1]).rejects.toMatchObject({ code: "disconnected" });
});

test("a peer with no protocol in common is refused, naming both sides", async () => {
	const socket = await dial((accepted) =>
		accepted.on("error", () => {}).write(encodeFrame({ type: "hello", protocols: [7, 8] })),
	);
	await expect(Caller.open(socket, api)).rejects.toMatchObject({
		code: "incompatible",
		message: "This side speaks protocol 1, the other 7,8.",
	});
});

test("a request that needs a feature is refused by name for a peer that lacks it, and its others go out", async () => {
	const needy = {
		double: { ...api.double, needs: { twice: "pull-options" } },
		hang: { ...api.hang, needs: "proven-removal" },
	};
	const socket = await dial((accepted) => {
		accepted.on("error", () => {}).write(encodeFrame({ type: "hello", protocols: [1] }));
		accepted.on(
			"data",
			(bytes) => bytes.includes("double") && accepted.write(encodeFrame({ type: "done", id: 1, value: 2 })),
		);
	});
	const caller = await Caller.open(socket, needy, { peer: { name: "box", upgrade: "Upgrade box." } });
	const refusal = {
		code: "incompatible",
		message: expect.stringMatching(/^box is too old to /),
		remedy: "Upgrade box.",
	};

	await expect(caller.call("double", { n: 1, twice: true })).rejects.toMatchObject(refusal);
	await expect(caller.call("hang", {})).rejects.toMatchObject(refusal);
	expect(await caller.call("double", { n: 1 })).toBe(2);
	expect((await pair({})).caller.has("pull-options")).toBe(true);
});

test("a peer that goes silent with its socket open is given up", async () => {
	const socket = await dial((accepted) =>
		accepted.on("error", () => {}).write(encodeFrame({ type: "hello", protocols: [1] })),
	);
	const caller = await Caller.open(socket, api, { silenceMs: 400 });
	await expect(caller.call("double", { n: 1 })).rejects.toThrow("said nothing");
});
