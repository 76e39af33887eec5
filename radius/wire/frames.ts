import * as z from "zod";
import { Refused } from "../../mesh/encoding.ts";
import { Digest } from "../../mesh/keys.ts";
import { MAX_OPEN_INVITES } from "../../mesh/limits.ts";
import { SignedRoster } from "../../mesh/roster.ts";
import { MAX_CHUNK_BYTES, WINDOW_BYTES } from "./limits.ts";

export const RELAY_PATH = "/v1/relay";

/** Chosen at random by the dialler, and the same at both ends. */
const stream = z.string().max(32);
const tickets = z.array(Digest).max(MAX_OPEN_INVITES);
const chunk = z.custom<Uint8Array>(
	(bytes) => bytes instanceof Uint8Array && bytes.length > 0 && bytes.length <= MAX_CHUNK_BYTES,
);

/** Radius passes these from one end of a stream to the other. */
export const StreamFrame = z.discriminatedUnion("type", [
	z.object({ type: z.literal("data"), stream, seq: z.int(), chunk }),
	z.object({ type: z.literal("credit"), stream, bytes: z.int().positive().max(WINDOW_BYTES) }),
	z.object({ type: z.literal("reset"), stream, reason: z.string().max(200) }),
]);
export type StreamFrame = z.infer<typeof StreamFrame>;

export const ToRadius = z.discriminatedUnion("type", [
	...StreamFrame.options,
	z.object({
		type: z.literal("login"),
		key: z.string(),
		signature: z.string(),
		grant: z.string(),
		roster: SignedRoster,
		tickets,
	}),
	/** A machine that is joining. It gets one stream, to the machine that offered the ticket. */
	z.object({ type: z.literal("visit"), ticket: Digest }),
	z.object({ type: z.literal("open"), stream, to: Digest }),
	z.object({ type: z.literal("update"), roster: SignedRoster, tickets }),
	/** Frames are handled in order, so the pong also confirms all that was sent before. */
	z.object({ type: z.literal("ping") }),
	z.object({ type: z.literal("who") }),
]);
export type ToRadius = z.infer<typeof ToRadius>;

const Seen = z.object({ id: Digest, online: z.boolean(), agoMs: z.number().min(0).max(1e12) });
export type Seen = z.infer<typeof Seen>;

export const FromRadius = z.discriminatedUnion("type", [
	...StreamFrame.options,
	z.object({ type: z.literal("challenge"), nonce: z.string() }),
	/**
	 * A joining machine's welcome has no `pass`. A member uses the pass's token as its bearer credential for presence.
	 */
	z.object({ type: z.literal("welcome"), pass: z.object({ token: z.string(), grant: z.string() }).optional() }),
	Refused,
	z.object({ type: z.literal("incoming"), stream, from: z.string().max(64) }),
	z.object({ type: z.literal("roster"), roster: SignedRoster }),
	z.object({ type: z.literal("pong") }),
	z.object({ type: z.literal("seen"), machines: z.array(Seen) }),
]);
export type FromRadius = z.infer<typeof FromRadius>;
