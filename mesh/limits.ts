import { KIB } from "../protocol/limits.ts";

export const MAX_MEMBERS = 500;
export const MAX_OPEN_INVITES = 32;
/** The size limit of one greeting inside a channel, or one WebSocket message to radius. The largest roster fits. */
export const MAX_FRAME_BYTES = 256 * KIB;
