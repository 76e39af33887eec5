export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

/** One frame on a socket, or one line of JSONL. */
export const MAX_MESSAGE_BYTES = 64 * MIB;
/** An empty object is a few bytes in a message and 64 in memory, so a limit on bytes alone would not protect the heap. */
export const MAX_MESSAGE_VALUES = 4_000_000;
export const MAX_SESSION_BYTES = GIB;
export const MAX_LABEL_LENGTH = 128;
export const MAX_QUEUED_PROMPTS = 100;
/** A working instance that has been silent for this long, or a question that is this old, is marked. */
export const QUIET_MS = 30_000;
/** How long a subagent that was stopped has to hand in what it changed. */
export const HAND_IN_MS = 20_000;

export function formatBytes(bytes: number): string {
	const [unit, name] = bytes >= GIB ? [GIB, "GiB"] : bytes >= MIB ? [MIB, "MiB"] : [KIB, "KiB"];
	return `${Number((bytes / unit).toFixed(1))} ${name}`;
}
