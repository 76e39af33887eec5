// The JSONL socket of Pi's retired orchestrator, as a client of our own API.
import { once } from "node:events";
import type { Socket } from "node:net";
import * as z from "zod";
import type { FleetClient } from "../client/fleet-client.ts";
import { refuseCrowdedJson } from "../protocol/count-values.ts";
import { checked, FleetError, hasCode } from "../protocol/errors.ts";
import { type Instance, PiCommand } from "../protocol/instance.ts";
import { MAX_MESSAGE_BYTES, MIB } from "../protocol/limits.ts";
import { parseJson, splitLines } from "../protocol/lines.ts";

const REQUEST_TIMEOUT_MS = 60_000;

const instanceId = z.string();
const Request = z.discriminatedUnion("type", [
	z.object({ type: z.literal("spawn"), cwd: z.string(), label: z.string().optional() }),
	z.object({ type: z.literal("list") }),
	z.object({ type: z.literal("status"), instanceId }),
	z.object({ type: z.literal("stop"), instanceId }),
	z.object({ type: z.literal("rpc"), instanceId, command: PiCommand }),
	z.object({ type: z.literal("rpc_stream"), instanceId }),
]);
type Request = z.infer<typeof Request>;

function summary({ id, status, cwd, label, sessionId, sessionFile, radiusPiId }: Instance) {
	return { id, status, cwd, label, sessionId, sessionFile, radiusPiId };
}

function parse<Schema extends z.ZodType>(schema: Schema, line: string | undefined): z.output<Schema> {
	if (line === undefined)
		throw new FleetError("too_large", `The line is over the limit of ${MAX_MESSAGE_BYTES / MIB} MiB.`);
	refuseCrowdedJson(line, "The line");
	const value = parseJson(line);
	if (value === undefined) throw new FleetError("bad_request", "The line is not JSON.");
	return checked(schema, value, "request");
}

/** Skips blank lines, and yields undefined for one that is too long. */
async function* linesOf(socket: Socket): AsyncGenerator<string | undefined> {
	for await (const { bytes, tooLong } of splitLines(socket.iterator({ destroyOnReturn: false }))) {
		const line = tooLong ? undefined : bytes.toString().trim();
		if (line !== "") yield line;
	}
}

function errorReply(error: unknown, id?: string): string {
	// Its clients match this wording.
	const unknown = id !== undefined && hasCode(error, "unknown_instance", "not_running");
	return JSON.stringify({
		type: "error",
		ok: false,
		error: unknown ? `Unknown instance: ${id}` : FleetError.from(error).message,
	});
}

async function answer(request: Exclude<Request, { type: "rpc_stream" }>, fleet: FleetClient): Promise<object> {
	switch (request.type) {
		case "spawn":
			return { instance: summary(await fleet.spawn({ cwd: request.cwd, label: request.label || undefined })) };
		case "list":
			return { instances: (await fleet.list()).instances.map(summary) };
		case "status":
			return { instance: summary(await fleet.status(request.instanceId)) };
		case "stop":
			return { instanceId: (await fleet.stop(request.instanceId)).id };
		case "rpc":
			return {
				response: await fleet.rpc(request.instanceId, {
					id: `orchestrator_${crypto.randomUUID()}`,
					...request.command,
				}),
			};
	}
}

async function relay(
	socket: Socket,
	lines: AsyncIterable<string | undefined>,
	id: string,
	fleet: FleetClient,
): Promise<void> {
	const hungUp = new AbortController();
	socket.once("close", () => hungUp.abort());
	const stream = await fleet.rpcStream(id, { signal: hungUp.signal });
	socket.write(`${JSON.stringify({ type: "rpc_ready", ok: true, instance: summary(await fleet.status(id)) })}\n`);

	async function send(line: string): Promise<void> {
		if (!socket.write(`${line}\n`)) await once(socket, "drain", { signal: hungUp.signal });
	}
	async function readCommands(): Promise<void> {
		for await (const line of lines) {
			try {
				await stream.send(parse(PiCommand, line));
			} catch (error) {
				await send(errorReply(error, id));
			}
		}
		stream.end();
	}
	readCommands().catch(() => socket.destroy());
	for await (const line of stream.lines) await send(line);
}

/** Serves one connection, which must allow half-open: a client may close its side and still expect the reply. */
export async function serveUpstream(socket: Socket, fleet: FleetClient): Promise<void> {
	socket.on("error", () => {});
	socket.setTimeout(REQUEST_TIMEOUT_MS, () => socket.destroy());
	const lines = linesOf(socket);
	let request: Request | undefined;
	try {
		const first = await lines.next();
		socket.setTimeout(0);
		if (first.done) throw new FleetError("bad_request", "The connection ended without a request.");
		request = parse(Request, first.value);
		if (request.type === "rpc_stream") await relay(socket, lines, request.instanceId, fleet);
		else
			socket.write(
				`${JSON.stringify({ type: `${request.type}_result`, ok: true, ...(await answer(request, fleet)) })}\n`,
			);
	} catch (error) {
		socket.write(`${errorReply(error, request && "instanceId" in request ? request.instanceId : undefined)}\n`);
	}
	socket.destroySoon();
}
