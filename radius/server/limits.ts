import { KIB, MIB } from "../../protocol/limits.ts";
import { MAX_STREAMS_PER_LINK } from "../wire/limits.ts";

export const SERVER_LIMITS = {
	connections: 20_000,
	/** Links that have not logged in, including those of joining machines. One more closes the oldest. */
	strangers: 512,
	/** For the TLS handshake, for an HTTP request, and for logging in to the relay. */
	loginMs: 10_000,
	visitMs: 30_000,
	visitBytes: 64 * KIB,
	silenceMs: 20_000,
	streamsPerLink: MAX_STREAMS_PER_LINK,
	/** Bytes queued for one link. Above this, streams that add more are reset. At twice this, the link is closed. */
	queuedBytes: 32 * MIB,
	bodyBytes: 16 * KIB,
	registrations: 200_000,
	instancesPerMachine: 1_000,
	heartbeatMs: 10_000,
	expiryMs: 45_000,
	sweepMs: 1_000,
};
export type ServerLimits = typeof SERVER_LIMITS;
