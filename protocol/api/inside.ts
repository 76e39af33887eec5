// Looking inside an instance's directory. The supervisor that has it answers, and Pi is not involved.
// `exec` loads this file without the rest of the API, so it imports none of that.
import * as z from "zod";
import { FleetError } from "../errors.ts";
import { Copied, TreeEntry } from "../file-tree.ts";
import { Instance } from "../instance.ts";
import type { Api } from "../peer/methods.ts";
import { oneLine } from "../text.ts";

const method = { retry: "never", needs: "inside" } as const;
const instance = z.string();
const bytes = z.custom<Uint8Array>((value) => value instanceof Uint8Array);
const text = z.string().refine((value) => !value.includes("\0"), "it holds a NUL character");

const cells = z.int().min(1).max(65_535);
const WindowSize = z.object({ columns: cells, rows: cells });
export type WindowSize = z.infer<typeof WindowSize>;

/** The exit comes last. After a signal, the code is 128 plus the signal's number, as in a shell. */
const CommandOutput = z.union([
	z.object({ stream: z.enum(["stdout", "stderr"]), data: bytes }),
	z.object({ exitCode: z.int().min(0).max(255) }),
]);
export type CommandOutput = z.infer<typeof CommandOutput>;

const TerminalInput = z.union([bytes, WindowSize]);
export type TerminalInput = z.infer<typeof TerminalInput>;

export const INSIDE_API = {
	/** As `status`, but it fails as the methods below would, such as for an instance that has moved. */
	findInside: { ...method, retry: "bounded", params: z.object({ instance }), result: Instance },
	exec: { ...method, params: z.object({ instance, command: z.array(text).min(1) }), input: bytes, item: CommandOutput },
	shell: {
		...method,
		params: z.object({ instance, size: WindowSize, term: text }),
		input: TerminalInput,
		item: CommandOutput,
	},
	getFiles: { ...method, params: z.object({ instance, path: text }), item: TreeEntry },
	/** `source` is the sender's path, whose last part names the copy when `path` is a folder. The one item is the result. */
	putFiles: { ...method, params: z.object({ instance, source: text, path: text }), input: TreeEntry, item: Copied },
	/** One TCP connection to a loopback port. The item `null` says that the server will send no more. */
	connectPort: {
		...method,
		params: z.object({ instance, port: z.int().min(1).max(65_535) }),
		input: bytes,
		item: bytes.nullable(),
	},
} satisfies Api;
export type InsideApi = typeof INSIDE_API;

/** The same port of its machine would be another program's. */
export function requireOpenPorts({ label, sandbox }: { label: string; sandbox?: boolean }): void {
	if (sandbox)
		throw new FleetError("sandboxed", `${oneLine(label)} is sandboxed, and its ports cannot be reached from outside.`, {
			remedy: "Pull its work, and run the server from your checkout.",
		});
}
