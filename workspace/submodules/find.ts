import { join } from "node:path";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { CarriedSubmodule, MAX_SUBMODULES } from "../../protocol/workspace.ts";
import { type Checkout, exists, findCheckout, type Repository, refuseOperationInProgress } from "../git/checkout.ts";
import { IndexEntry } from "../git/index-entry.ts";
import { fromRaw, inspector, toRaw } from "../git/paths.ts";
import { inPart, ownerOf } from "./parts.ts";

/** A submodule that is checked out. `path` is raw, and starts at the outermost root. */
export type Submodule = CarriedSubmodule & { checkout: Checkout & { repository: Repository } };

export const objectsOfAll = (submodules: Submodule[]): string[] =>
	submodules.map(({ checkout }) => checkout.repository.objects);

/** The repository at `path`, unless a symlink leads to it or its objects cannot share a pack with those of `outer`. */
export async function openSubmodule(
	store: string,
	outer: Checkout,
	path: string,
): Promise<Submodule["checkout"] | undefined> {
	if (toRaw(fromRaw(path)) !== path || !inspector(outer.root)(`${path}/.git`)) return undefined;
	const root = join(outer.root, fromRaw(path));
	const found = await findCheckout(store, root, outer.git.signal).catch((error) => {
		if (!hasCode(error, "git_failed")) throw error;
	});
	if (found?.root !== root || !found.repository) return undefined;
	const { repository } = found;
	return repository.objectFormat === outer.repository?.objectFormat ? { ...found, repository } : undefined;
}

/** Those of `wanted` that are still checked out, along with each that holds them. */
export async function openSubmodules(store: string, outer: Checkout, wanted: CarriedSubmodule[] = []) {
	const open: Submodule[] = [];
	const paths = wanted.map(({ path }) => path);
	for (const { path, name, head } of wanted) {
		const owner = ownerOf(path, paths);
		const checkout = (!owner || open.some((one) => one.path === owner)) && (await openSubmodule(store, outer, path));
		if (checkout) open.push({ path, name, head, checkout });
	}
	return open;
}

/** Those that both .gitmodules and the index have. */
async function listDeclared({ root, git, repository }: Checkout): Promise<CarriedSubmodule[]> {
	if (!repository || !(await exists(join(root, ".gitmodules")))) return [];
	const query = ["config", "-z", "--file=.gitmodules", "--get-regexp", "^submodule\\..*\\.path$"];
	const declared = (await git.records(query, { allow: [1, 128] })).flatMap((record) => {
		const [, name = "", path] = /^submodule\.(.*?)\.path\n(.*?)\/*$/s.exec(record) ?? [];
		return CarriedSubmodule.safeParse({ path, name: fromRaw(name) }).data ?? [];
	});
	if (declared.length === 0) return [];
	const index = await IndexEntry.list(git, ...declared.map(({ path }) => `:(literal)${fromRaw(path)}`));
	const links = new Set(index.flatMap(({ isSubmodule, path }) => (isSubmodule ? path : [])));
	return declared.filter(({ path }) => links.delete(path));
}

/** Every submodule that is checked out, at any depth, with the outer ones first. */
export async function findSubmodules(store: string, outer: Checkout): Promise<Submodule[]> {
	const found: Submodule[] = [];
	async function search(part: string, around: Checkout): Promise<void> {
		for (const { path, name } of await listDeclared(around)) {
			const checkout = await openSubmodule(store, around, path);
			if (!checkout) continue;
			if (found.push({ path: inPart(part, path), name, checkout }) > MAX_SUBMODULES)
				throw new FleetError("too_large", `The checkout has more than ${MAX_SUBMODULES} submodules.`, {
					remedy: "Run `git submodule deinit` on those that the work does not need.",
				});
			await search(inPart(part, path), checkout);
		}
	}
	await search("", outer);
	return found;
}

export async function refuseOperationsIn(submodules: Submodule[]): Promise<void> {
	for (const { checkout } of submodules) await refuseOperationInProgress(checkout);
}
