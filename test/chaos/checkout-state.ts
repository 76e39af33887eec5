// Describes a checkout as a set of lines, with none of the product's code.
import { hash } from "node:crypto";
import { git, readTree } from "../support/git.ts";

export type Layer = "file" | "index" | "head";
/** Lines such as "index a/edit-7.txt 3fa9c1d2", which end with the start of the content's blob id. */
export type CheckoutState = Set<string>;

const lineFor = (layer: Layer, path: string, blobId: string) => `${layer} ${path} ${blobId.slice(0, 8)}`;

export const lineOf = (layer: Layer, path: string, content: string): string =>
	lineFor(layer, path, hash("sha1", Buffer.from(`blob ${content.length}\0${content}`, "latin1")));

function listed(layer: Layer, listing: string): string[] {
	return [...listing.matchAll(/([0-9a-f]{40}).*\t(.*)/g)].map(([, id = "", path = ""]) => lineFor(layer, path, id));
}

const READERS: Record<Layer, (root: string) => string[]> = {
	file: (root) =>
		Object.entries(readTree(root))
			.filter(([path]) => !path.startsWith("copies/"))
			.map(([path, content]) => lineOf("file", path, content)),
	index: (root) => listed("index", git(root, "ls-files", "--stage")),
	head: (root) => listed("head", git(root, "ls-tree", "-r", "HEAD")),
};

export const readState = (root: string, layers: Layer[]): CheckoutState =>
	new Set(layers.flatMap((layer) => READERS[layer](root)));

/** The lines that came, each after "+", and those that went, each after "-". */
export const differences = (before: CheckoutState, after: CheckoutState): string[] =>
	[
		...[...after.difference(before)].map((line) => `+${line}`),
		...[...before.difference(after)].map((line) => `-${line}`),
	].sort();
