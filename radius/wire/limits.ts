import { KIB, MIB } from "../../protocol/limits.ts";

export const MAX_MEMBERS = 500;
export const MAX_OPEN_INVITES = 32;
/** One WebSocket message, or one greeting inside a channel. The largest roster fits. */
export const MAX_FRAME_BYTES = 256 * KIB;
export const MAX_CHUNK_BYTES = 128 * KIB;
export const MAX_STREAMS_PER_LINK = 1024;
/** What one end of a stream may send beyond what the other has read. Both ends assume the same figure. */
export const WINDOW_BYTES = 2 * MIB;
