import { realpath } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES, type Manifest, type Note, type Workspace } from "../../protocol/workspace.ts";
import { below, type Checkout, checkoutAt, findCheckout, refuseOperationInProgress } from "../git/checkout.ts";
import { together } from "../git/git.ts";
import { paced, parentsOf, unlessMissing } from "../git/paths.ts";
import { alsoReading, commitTree, type Scratch, withScratch } from "../git/scratch.ts";
import { type GitSettings, readSettings, setting } from "../git/settings.ts";
import type { Limited } from "../limit.ts";
import { note } from "../notes.ts";
import { allowedToCarry } from "../sandbox-settings.ts";
import { writeOrigin } from "../store/origins.ts";
import { openOutbox, outboxKey } from "../store/outbox.ts";
import { listSubagentWork } from "../store/sandboxed.ts";
import { keyOf, randomKey } from "../store/store.ts";
import { describeSubmodules, notesOfPart } from "../submodules/describe.ts";
import { findSubmodules, objectsOfAll } from "../submodules/find.ts";
import { describeRepository } from "./describe.ts";
import { hashFiles, type Listing, listFiles, listIgnored } from "./files.ts";
import { readCommitFiles } from "./from-commit.ts";
import { instructionPaths, readInstructions } from "./instructions.ts";
import { sideRefs } from "./refs.ts";
import { setupHint } from "./setup-hint.ts";
import { findUnchanged } from "./unchanged.ts";
import { eachPart, recordWork, withWork } from "./work.ts";

export type SnapshotOptions = Limited & {
	/** Ignored files that travel all the same: paths or globs, relative to `cwd`. */
	include?: string[];
	/**
	 * The workspace that `cwd` is in, when the copy is to diff and pull against that workspace's origin.
	 * Without it, the checkout around `cwd` becomes the origin, even if it is a workspace.
	 */
	continues?: Workspace;
	/** The copy is for this machine, and will be received with `inherits: "source"`. */
	sameMachine?: boolean;
	/** Takes the files of this commit, without the edits in the checkout. It runs the filters that a checkout would. */
	from?: string;
	/** False for a receiver that is too old to carry submodules. */
	submodules?: boolean;
};

type Request = Required<Limited> & {
	store: string;
	checkout: Checkout;
	settings: GitSettings;
	include: string[];
	known: string[];
	sameMachine: boolean;
	from: string | undefined;
	takesSubmodules: boolean;
};

type Captured = Pick<Manifest, "files" | "origin" | "base" | "pulled" | "line" | "originHead"> & {
	outbox: string;
	listing: Listing;
	ignored: string[];
	description: Awaited<ReturnType<typeof describeSubmodules>> | undefined;
	notes: Note[];
};

/**
 * Records a checkout as it is now, in `store`. Nothing in the checkout or its repository changes, and no hook or
 * filter runs. The snapshot needs no release: `deleteExpired` expires it.
 */
export async function snapshot(store: string, cwd: string, options: SnapshotOptions): Promise<Manifest> {
	const { signal, continues, from, sameMachine = false, limitBytes = DEFAULT_TRANSFER_LIMIT_BYTES } = options;
	const takesSubmodules = options.submodules ?? true;
	if (continues?.submodules && !takesSubmodules)
		throw new FleetError(
			"incompatible",
			"This workspace has submodules, and pi-fleet on the target, or on the machine that was asked, is too old to carry them.",
			{
				remedy: "Nothing was changed. Upgrade pi-fleet there.",
			},
		);
	const checkout = await (continues ? checkoutAt(store, continues.root, signal) : findCheckout(store, cwd, signal));
	const { root } = checkout;
	const [settings, instructions, realCwd = root] = await together([
		readSettings(checkout),
		readInstructions(store, checkout),
		unlessMissing(realpath(cwd)),
		from === undefined && refuseOperationInProgress(checkout),
	]);
	const include = [
		...includedGlobs(settings, root),
		...(options.include ?? []).map((glob) => inside(root, resolve(realCwd, glob))),
	];
	const subdirectory = inside(root, realCwd);
	const wanted = { include: include.map((glob) => glob || "**"), known: await instructionPaths(root, subdirectory) };
	const request = { store, checkout, settings, ...wanted, sameMachine, from, takesSubmodules, limitBytes, signal };
	const { outbox, listing, ignored, description, notes, ...work } = await (continues
		? captureWorkspace(request, continues)
		: captureOrigin(request));

	const state = description?.state;
	const setup = (setting(settings, "pi-fleet.setup") ?? continues?.setup) || undefined;
	const { left, partly } = await leftBehind(ignored, listing, signal);
	const folders = sameMachine && from === undefined ? [...partly].map((path) => path.slice(0, -1)) : [];
	const subagentWork = continues ? (await listSubagentWork(root)).map((path) => basename(path)) : [];
	const commits = [work.files, state?.head, state?.upstream?.commit, state?.index.staged, state?.index.intended];
	return {
		version: 1,
		parcel: {
			shallow: [],
			...description?.parcel,
			isLocal: sameMachine,
			outbox,
			objectFormat: continues?.objectFormat ?? checkout.repository?.objectFormat ?? "sha1",
			commits: [
				...new Set([...commits.filter((commit) => commit !== undefined), ...(description?.parcel.commits ?? [])]),
			],
		},
		project: keyOf(description?.firstCommit ?? work.origin.root),
		root,
		subdirectory,
		...work,
		fileCount: listing.sizes.size,
		fileBytes: listing.bytes,
		repository: state,
		submodules: description?.submodules,
		submoduleHistory: description?.submoduleHistory,
		folders: folders.length > 0 ? folders : undefined,
		setup,
		allowed: await allowedToCarry(store, { root, settings, continues }, signal),
		instructions,
		notes: [
			...note(
				"ignored",
				left.map((path) => (partly.has(path) ? `${path} (but for what is included)` : path)),
			),
			...(setup
				? []
				: setupHint(
						left.filter((path) => !partly.has(path)),
						listing.sizes,
					)),
			...note("subagent-work", subagentWork),
			...notes,
			...(description?.notes ?? []),
		],
	};
}

/** The globs of the setting `pi-fleet.include`, relative to the root. */
export const includedGlobs = (settings: GitSettings, root: string): string[] =>
	(settings.get("pi-fleet.include") ?? [])
		.filter(Boolean)
		.map((glob) => inside(root, resolve(root, `./${glob}`)) || "**");

function inside(root: string, path: string): string {
	const down = below(root, path);
	if (down !== undefined) return down;
	throw new FleetError("bad_request", `${oneLine(path)} is outside ${oneLine(root)}.`, {
		remedy: "Only what is below the root can travel.",
	});
}

/** An ignored directory is named even if some of its files travel, since the others may not. */
async function leftBehind(ignored: string[], { sizes }: Listing, signal: AbortSignal) {
	const left = new Set(ignored);
	const partly = new Set<string>();
	await paced(left.size > 0 ? sizes.keys() : [], signal, (path) => {
		left.delete(path);
		for (const parent of parentsOf(path)) if (left.has(`${parent}/`)) partly.add(`${parent}/`);
	});
	return { left: [...left], partly };
}

/** What a snapshot says beside the files: the state of the repository, and what git ignores. */
async function surroundings(
	request: Request,
	scratch: Scratch,
	listing: Listing,
	{ workspace, clean }: { workspace?: Workspace; clean?: Awaited<ReturnType<typeof readCommitFiles>> },
) {
	const { checkout, settings, sameMachine } = request;
	// An origin's scratch repository borrows its objects already.
	const reader = workspace
		? alsoReading(scratch, checkout.repository?.objects, ...objectsOfAll(listing.parts))
		: scratch;
	const [outermost, ignored] = await together([
		describeRepository(clean?.checkout ?? checkout, reader, {
			settings,
			listing: listing.own,
			sameMachine,
			start: clean?.start,
			arrivalHead: workspace?.head,
		}),
		listIgnored(checkout, scratch, listing.parts),
	]);
	const options = { sameMachine, isClean: Boolean(clean), carried: workspace?.submodules };
	const description = outermost && (await describeSubmodules(outermost, reader, listing, options));
	return { listing, description, ignored };
}

async function captureOrigin(request: Request): Promise<Captured> {
	const { store, checkout, settings, from, signal, include, known, limitBytes } = request;
	const { root, repository } = checkout;
	const outbox = outboxKey(checkout);
	const objectFormat = repository?.objectFormat ?? "sha1";
	const found = await findSubmodules(store, checkout);
	const wanted = { include, known, limitBytes, submodules: request.takesSubmodules ? found : [] };
	const borrow = [repository?.objects, ...objectsOfAll(found)];
	const objects = await openOutbox(store, outbox, borrow);
	return withScratch(store, { objectFormat, objects, borrow }, signal, async (scratch) => {
		const clean = from === undefined ? undefined : await readCommitFiles({ checkout, scratch, settings }, from, wanted);
		const [listing, unchanged] = await together([
			clean?.listing ?? listFiles(checkout, scratch, wanted),
			clean ? undefined : findUnchanged(checkout, scratch, wanted.submodules),
		]);
		const [hashed, around] = await together([
			clean?.hashed ?? hashFiles(scratch, root, listing, unchanged),
			surroundings(request, scratch, listing, { clean }),
		]);
		const base = await commitTree(scratch.git, hashed.tree);
		const origin = { id: randomKey(), root };
		const history = { head: around.description?.state.head, shallow: around.description?.parcel.shallow ?? [] };
		const pulls = { merged: [base], created: [], lines: [], branches: [], landings: [] };
		const submodules = around.description?.submodules?.map(({ path }) => path);
		await writeOrigin(store, origin.id, { version: 1, root, objectFormat, base, submodules, ...history, ...pulls });
		const notes = [...listing.notes, ...hashed.notes];
		if (found.length > wanted.submodules.length)
			notes.push({
				kind: "too-old",
				message: "Submodules travel once pi-fleet is upgraded on every machine that this copy passes through.",
			});
		return { ...around, outbox, notes, files: base, origin, base, pulled: base, originHead: history.head };
	});
}

function captureWorkspace(request: Request, workspace: Workspace): Promise<Captured> {
	const { store, sameMachine } = request;
	return withWork(store, workspace, request, async (work) => {
		const { scratch, listing, progress } = work;
		const arrived = { ...workspace, submodules: work.workspace.submodules };
		const [around, refNotes] = await together([
			surroundings(request, scratch, listing, { workspace: arrived }),
			eachPart(work, async (part, path) =>
				notesOfPart(
					path,
					note(
						"refs",
						(await sideRefs(part)).filter((name) => !sameMachine || name === "stash"),
					),
				),
			),
		]);
		const { id: outbox, origin, base, line, originHead = workspace.head } = work.workspace;
		const files = await recordWork(store, work);
		const notes = [...work.notes, ...refNotes];
		return { ...around, outbox, notes, files, origin, base, pulled: progress.pulled, line, originHead };
	});
}
