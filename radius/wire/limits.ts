import { KIB, MIB } from "../../protocol/limits.ts";

export const MAX_CHUNK_BYTES = 128 * KIB;
export const MAX_STREAMS_PER_LINK = 1024;
/** What one end of a stream may send beyond what the other has read. Both ends assume the same figure. */
export const WINDOW_BYTES = 2 * MIB;
