// Describes a checkout as a set of lines, with none of the product's code.
import { hash } from "node:crypto";
import { join } from "node:path";
import { git, readTree } from "../support/git.ts";
import { hasSubmodule, PULLED_BRANCH, SUBMODULE } from "./origin.ts";

export type Layer = "file" | "index" | "head" | "branch";
/** Lines such as "index a/edit-7.txt 3fa9c1d2", which end with the start of the content's blob id. */
export type CheckoutState = Set<string>;

const lineFor = (layer: Layer, path: string, blobId: string) => `${layer} ${path} ${blobId.slice(0, 8)}`;

export const lineOf = (layer: Layer, path: string, content: string): string =>
	lineFor(layer, path, hash("sha1", Buffer.from(`blob ${content.length}\0${content}`, "latin1")));

/** The files in git's `listing`, with those of a submodule's commit in place of that commit. */
function listed(layer: Layer, root: string, listing: string, folder = ""): string[] {
	return [...listing.matchAll(/^(\d+) .*?([0-9a-f]{40}).*\t(.*)/gm)].flatMap(([, mode, id = "", path = ""]) =>
		mode === "160000"
			? listed(layer, root, git(join(root, path), "ls-tree", "-r", id), `${path}/`)
			: lineFor(layer, folder + path, id),
	);
}

/** A submodule's own index or HEAD should have what the outer one records. Each file that differs gets a line more. */
function readBoth(layer: Layer, root: string, ...command: string[]): string[] {
	const outer = listed(layer, root, git(root, ...command));
	if (!hasSubmodule(root)) return outer;
	const recorded = new Set(outer.filter((line) => line.startsWith(`${layer} ${SUBMODULE}/`)));
	const own = listed(layer, root, git(join(root, SUBMODULE), ...command), `${SUBMODULE}/`);
	const apart = recorded.symmetricDifference(new Set(own));
	return [...outer, ...[...apart].map((line) => `${line} in one repository only`)];
}

const READERS: Record<Layer, (root: string) => string[]> = {
	file: (root) =>
		Object.entries(readTree(root, "", [".git", `${SUBMODULE}/.git`, "copies"])).map(([path, content]) =>
			lineOf("file", path, content),
		),
	index: (root) => readBoth("index", root, "ls-files", "--stage"),
	head: (root) => readBoth("head", root, "ls-tree", "-r", "HEAD"),
	// Only the tickets' edits are compared, since the user's own files are on that branch too.
	branch: (root) =>
		git(root, "branch", "--list", PULLED_BRANCH)
			? listed("branch", root, git(root, "ls-tree", "-r", PULLED_BRANCH)).filter((line) => /-\d+\.txt /.test(line))
			: [],
};

export const readState = (root: string, layers: Layer[]): CheckoutState =>
	new Set(layers.flatMap((layer) => READERS[layer](root)));

/** The lines that came, each after "+", and those that went, each after "-". */
export const differences = (before: CheckoutState, after: CheckoutState): string[] =>
	[
		...[...after.difference(before)].map((line) => `+${line}`),
		...[...before.difference(after)].map((line) => `-${line}`),
	].sort();
