// How this process touches files that a sandbox can write. The sandbox may swap any folder for a link at any moment,
// so a path is opened first, checked second, and then used only through its descriptor.
// A path that is in no sandboxed workspace is passed on as it is.
import { closeSync, fstatSync, openSync, readlinkSync, realpathSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { sandboxedRootOf } from "./mark.ts";

export type Path = string | Buffer;

/** Linux's flag for a descriptor that only names a file. Opening a pipe or a device with it has no effect. */
export const O_PATH = 0o10000000;

export const descriptorPath = (descriptor: number): string => `/proc/self/fd/${descriptor}`;

export const inFolder = (folder: Path, name: Path): Buffer =>
	Buffer.concat([Buffer.from(folder), Buffer.from("/"), Buffer.from(name)]);

const isInside = (root: string, real: Path): boolean => `${real}/`.startsWith(`${realpathSync(root)}/`);

/** It has the code of a missing file, because every caller already copes with one. */
const unreachable = (path: Path, why: string): Error =>
	Object.assign(new Error(`${oneLine(`${path}`, 500)} ${why}.`), { code: "ENOENT", why });

function pin(root: string, path: Path): number {
	if (process.platform !== "linux") throw new FleetError("sandbox_unavailable", `${oneLine(root)} is sandboxed.`);
	const descriptor = openSync(path, O_PATH);
	try {
		if (!isInside(root, readlinkSync(descriptorPath(descriptor)))) throw unreachable(path, "leads out of its sandbox");
		const stats = fstatSync(descriptor);
		if (!stats.isFile() && !stats.isDirectory()) throw unreachable(path, "is neither a file nor a folder");
		return descriptor;
	} catch (error) {
		closeSync(descriptor);
		throw error;
	}
}

/**
 * Gives `use` a name for the file or folder at `path`. The name holds until `use` ends.
 * In a sandboxed workspace, a pipe, a socket and whatever a link leads to outside the root all count as missing.
 */
export async function reach<T>(path: Path, use: (reached: Path) => T | Promise<T>): Promise<T> {
	const root = sandboxedRootOf(`${path}`);
	if (!root) return use(path);
	const descriptor = pin(root, path);
	try {
		return await use(descriptorPath(descriptor));
	} finally {
		closeSync(descriptor);
	}
}

export function reachSync<T>(path: Path, use: (reached: Path) => T): T {
	const root = sandboxedRootOf(`${path}`);
	if (!root) return use(path);
	const descriptor = pin(root, path);
	try {
		return use(descriptorPath(descriptor));
	} finally {
		closeSync(descriptor);
	}
}

/** Undefined unless the folder that holds `path` is in a sandboxed workspace. */
function splitSandboxed(path: Path): { folder: Buffer; name: Buffer } | undefined {
	if (!path.includes("/worktrees/")) return undefined;
	const raw = Buffer.from(path).toString("latin1").replace(/\/+$/, "");
	const slash = raw.lastIndexOf("/");
	const [folder, name] = [Buffer.from(raw.slice(0, slash), "latin1"), Buffer.from(raw.slice(slash + 1), "latin1")];
	return sandboxedRootOf(`${folder}`) ? { folder, name } : undefined;
}

/**
 * As `reach`, for an entry that may be a link or may not exist yet. Only its folder is checked, so `use` must not
 * follow a link: `lstat`, `readlink`, `rename`, `unlink`, `mkdir` and an exclusive create are safe.
 */
export async function reachEntry<T>(path: Path, use: (entry: Path) => T | Promise<T>): Promise<T> {
	const split = splitSandboxed(path);
	return split ? reach(split.folder, (folder) => use(inFolder(folder, split.name))) : use(path);
}

export function reachEntrySync<T>(path: Path, use: (entry: Path) => T): T {
	const split = splitSandboxed(path);
	return split ? reachSync(split.folder, (folder) => use(inFolder(folder, split.name))) : use(path);
}

/** As `realpath`. It refuses a path that starts in a sandboxed workspace and ends outside it. */
export async function realpathInside(path: string, encoding: "utf8" | "latin1" = "utf8"): Promise<string> {
	const [root, real] = [sandboxedRootOf(path), await realpath(path, "buffer")];
	if (!root || isInside(root, real)) return real.toString(encoding);
	throw new FleetError("bad_request", `${oneLine(path, 500)} leads out of its sandboxed workspace, by a link.`, {
		remedy: "pi-fleet follows no link out of a sandbox. Remove the link, or name its target yourself.",
	});
}
