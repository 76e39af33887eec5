// A task often names files by the parent's absolute paths. In a copy, writing there would go round the patch.
import { existsSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { COPY_ROOT_VARIABLE, PARENT_ROOT_VARIABLE } from "../../tasks/copy-variables.ts";

const MAX_LINKS = 40;

/** Reads a path as Pi's file tools do. */
function absolute(path: string, cwd: string): string {
	const plain = path
		.replace(/[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g, " ")
		.replace(/^@/, "")
		.replace(/^~(?=\/|$)/, () => homedir());
	return resolve(cwd, plain.startsWith("file://") ? fileURLToPath(plain) : plain);
}

function readLink(path: string): string | undefined {
	try {
		return readlinkSync(path);
	} catch {
		return undefined;
	}
}

/** Where a write to `path` would land, even if the file does not exist yet or is a link to one that does not. */
function destination(path: string, links = 0): string {
	if (existsSync(path)) return realpathSync.native(path);
	const folder = destination(dirname(path), links);
	const target = links < MAX_LINKS && readLink(path);
	return target ? destination(resolve(folder, target), links + 1) : join(folder, basename(path));
}

const isInside = (root: string, path: string): boolean => relative(root, path).split("/")[0] !== "..";

export function guardParentFiles(pi: ExtensionAPI): void {
	const { [PARENT_ROOT_VARIABLE]: parentRoot, [COPY_ROOT_VARIABLE]: copyRoot } = process.env;
	if (!parentRoot || !copyRoot) return;
	pi.on("tool_call", ({ toolName, input }, { cwd }) => {
		if ((toolName !== "write" && toolName !== "edit") || typeof input.path !== "string") return undefined;
		const path = destination(absolute(input.path, cwd));
		if (isInside(copyRoot, path) || !isInside(parentRoot, path)) return undefined;
		const counterpart = join(copyRoot, relative(parentRoot, path));
		return { block: true, reason: `${path} is in the original checkout, and you work in a copy. Use ${counterpart}` };
	});
}
