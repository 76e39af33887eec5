// A file or a folder as a stream of entries. An entry has a name and never a path, so it can only be in the open folder.
import * as z from "zod";

/** Names and link targets are bytes, one to a character, because they need not be UTF-8. */
const isRaw = (text: string) => !text.includes("\0") && Buffer.from(text, "latin1").toString("latin1") === text;
const raw = z.string().min(1).max(4096).refine(isRaw, "not a string of bytes");

export const FileName = raw.refine((name) => name !== "." && name !== ".." && !name.includes("/"), "not a file's name");
const mode = z.int().min(0).max(0o777);

/** `total` comes first. A `file` is followed by its `data`, a `folder` by its entries, and each of the two by an `end`. */
export const TreeEntry = z.discriminatedUnion("type", [
	z.object({ type: z.literal("total"), bytes: z.number() }),
	z.object({ type: z.literal("folder"), name: FileName, mode }),
	z.object({ type: z.literal("file"), name: FileName, mode }),
	z.object({ type: z.literal("data"), data: z.custom<Uint8Array>((value) => value instanceof Uint8Array) }),
	z.object({ type: z.literal("end") }),
	z.object({ type: z.literal("link"), name: FileName, target: raw }),
	/** A socket, a device or a named pipe, or a file that was deleted during the copy. */
	z.object({ type: z.literal("skipped"), name: FileName }),
]);
export type TreeEntry = z.infer<typeof TreeEntry>;

/** `path` is where the copy is. `files` counts symbolic links too. `skipped` has the first hundred paths that were left out. */
export const Copied = z.object({
	path: z.string(),
	files: z.number(),
	bytes: z.number(),
	skipped: z.array(z.string()),
});
export type Copied = z.infer<typeof Copied>;
