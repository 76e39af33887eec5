// Adds a checkout's submodules to the description that its manifest is made of.
import { type CarriedSubmodule, MAX_CARRIED_REFS, type Manifest, type Note } from "../../protocol/workspace.ts";
import { borrowing } from "../git/alternates.ts";
import { refuseOperationInProgress } from "../git/checkout.ts";
import { present } from "../git/pack.ts";
import { nameSome } from "../git/paths.ts";
import type { Scratch } from "../git/scratch.ts";
import { readSettings } from "../git/settings.ts";
import { type Description, describeRepository } from "../snapshot/describe.ts";
import type { Listing } from "../snapshot/files.ts";
import { bundleCommits } from "./parts.ts";

export const notesOfPart = (part: string, notes: Note[]): Note[] =>
	notes.map(({ kind, message }) => ({ kind, message: part ? `In ${nameSome([part])}: ${message}` : message }));

type Options = {
	sameMachine: boolean;
	/** Each submodule is copied at its `head`, and not as it is checked out. */
	isClean: boolean;
	/** In a workspace: all that its work began with, whether or not they are still checked out. */
	carried?: CarriedSubmodule[];
};

/** `scratch` must be able to read the objects of every submodule. */
export async function describeSubmodules(
	outermost: Description,
	scratch: Scratch,
	listing: Listing,
	{ sameMachine, isClean, carried }: Options,
): Promise<Description & Pick<Manifest, "submodules" | "submoduleHistory">> {
	if ((carried ?? listing.parts).length === 0) return outermost;
	const { parcel } = outermost;
	let { shallow, partial, tags = [] } = parcel;
	const notes = [...outermost.notes];
	const described = new Map<string, NonNullable<Manifest["submodules"]>[number]>();
	const commits: (string | undefined)[] = [];
	for (const { path, name, head, checkout, own } of listing.parts) {
		if (!isClean) await refuseOperationInProgress(checkout);
		const start = isClean && head ? { head, branch: undefined } : undefined;
		const options = { settings: await readSettings(checkout), listing: own, sameMachine, arrivalHead: head, start };
		const inner = await describeRepository(checkout, scratch, options);
		if (!inner) continue;
		const { state } = inner;
		const innerTags = inner.parcel.tags ?? [];
		if (tags.length + innerTags.length <= MAX_CARRIED_REFS) tags = tags.concat(innerTags);
		else state.refs = state.refs?.filter(({ id }) => !innerTags.includes(id));
		shallow = [...new Set([...shallow, ...inner.parcel.shallow])];
		partial ||= inner.parcel.partial;
		// `git submodule update` needs the commit that the index records, which HEAD may not have.
		const link = listing.index.find((entry) => entry.isSubmodule && entry.path === path)?.id;
		const others = await present(
			scratch.git,
			[head, link].flatMap((id) => (id ? `${id}^{commit}` : [])),
		);
		commits.push(
			state.head,
			state.upstream?.commit,
			state.index.staged,
			state.index.intended,
			...inner.parcel.commits,
			...others,
		);
		described.set(path, { path, name, head: carried ? head : state.head, repository: state });
		notes.push(...notesOfPart(path, inner.notes));
	}
	const objectsOnly = (objects: string) => scratch.git.with(borrowing([objects]));
	// One pack has one list of cuts, and two submodules may be clones of one repository.
	for (const { path, checkout } of listing.parts) {
		const { repository } = described.get(path) ?? {};
		if (repository) repository.shallow = await present(objectsOnly(checkout.repository.objects), shallow);
	}
	const submoduleHistory = await bundleCommits(scratch, commits);
	return {
		...outermost,
		state: { ...outermost.state, shallow: parcel.shallow },
		parcel: { commits: parcel.commits.concat(submoduleHistory ?? []), shallow, partial, tags },
		notes,
		submodules: carried?.map((one) => described.get(one.path) ?? one) ?? [...described.values()],
		submoduleHistory,
	};
}
