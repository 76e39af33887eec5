// The first frame that each end sends inside TLS. Later bytes are left unread for the code that takes the socket.
import type { Duplex } from "node:stream";
import * as z from "zod";
import { FleetError } from "../../protocol/errors.ts";
import { encodeFrame } from "../../protocol/framing.ts";
import { decode, Refused } from "../encoding.ts";
import { MAX_FRAME_BYTES } from "../limits.ts";
import { MachineName, SignedRoster } from "../roster.ts";

export const Hello = z.discriminatedUnion("type", [
	z.object({ type: z.literal("drive"), roster: SignedRoster }),
	z.object({ type: z.literal("compare"), roster: SignedRoster }),
	z.object({ type: z.literal("join"), secret: z.string(), name: MachineName }),
]);
export type Hello = z.infer<typeof Hello>;

const HelloReply = z.discriminatedUnion("type", [
	z.object({ type: z.literal("welcome"), roster: SignedRoster, grant: z.string() }),
	Refused,
]);
export type HelloReply = z.infer<typeof HelloReply>;
export type Welcome = Extract<HelloReply, { type: "welcome" }>;

export function sendGreeting(socket: Duplex, greeting: Hello | HelloReply): void {
	socket.write(encodeFrame(greeting));
}

/** A finished handshake does not mean that the other end accepts us. Only its welcome does. */
export async function greet(socket: Duplex, hello: Hello): Promise<Welcome> {
	sendGreeting(socket, hello);
	const answer = await readGreeting(socket, HelloReply);
	if (answer.type === "refused") throw FleetError.fromFailure(answer.failure);
	return answer;
}

/** Reads one frame and not a byte more. */
export async function readGreeting<Greeting>(socket: Duplex, schema: z.ZodType<Greeting>): Promise<Greeting> {
	const length = (await readExactly(socket, 4)).readUInt32BE();
	if (length === 0 || length > MAX_FRAME_BYTES) {
		throw new FleetError("too_large", `A greeting must have 1 to ${MAX_FRAME_BYTES} bytes, not ${length}.`);
	}
	const greeting = decode(schema, await readExactly(socket, length));
	if (!greeting) throw new FleetError("incompatible", "The other machine sent a greeting of an unknown kind.");
	return greeting;
}

function readExactly(socket: Duplex, length: number): Promise<Buffer> {
	return new Promise((resolve, reject) => {
		const look = () => {
			const bytes: Buffer | null = socket.destroyed ? null : socket.read(length);
			if (!bytes && !socket.destroyed) return;
			socket.off("readable", look).off("close", look);
			if (bytes?.length === length) resolve(bytes);
			else reject(new Error("the stream closed before the greeting"));
		};
		socket.on("readable", look).on("close", look);
		look();
	});
}
