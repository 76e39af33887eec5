export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

/** One frame on a socket, or one line of JSONL. */
export const MAX_MESSAGE_BYTES = 64 * MIB;
export const MAX_SESSION_BYTES = GIB;
export const MAX_LABEL_LENGTH = 128;
export const MAX_QUEUED_PROMPTS = 100;
