// The last steps before a Pi starts in a new workspace. They need what `receive` cannot know: a name and an environment.

import { dirname } from "node:path";
import type { Confinement } from "../../protocol/sandbox.ts";
import { type Note, RefName, type Workspace } from "../../protocol/workspace.ts";
import { type Checkout, checkoutAt } from "../git/checkout.ts";
import { toRaw } from "../git/paths.ts";
import { withScratch } from "../git/scratch.ts";
import { type GitSettings, readSettings } from "../git/settings.ts";
import { note } from "../notes.ts";
import { listIgnored } from "../snapshot/files.ts";
import { writeInstructions } from "../snapshot/instructions.ts";
import { updateProgress } from "../store/progress.ts";
import { openSubmodules } from "../submodules/find.ts";
import { ALWAYS_GUARDED, missingFilters } from "./missing-filter.ts";
import { runSetup } from "./setup.ts";
import { pointIntoCopy } from "./variables.ts";

export type Preparation = {
	/** A bare `git push` goes to fleet/LABEL. Without a label, it goes where it did at the source. */
	pushLabel: string | undefined;
	/** What the set-up command runs with, and Pi will. It is asked for only if it matters. */
	environment(): Promise<Record<string, string>>;
	/** What the set-up command is confined to. */
	confinement?: Confinement;
	/** What the source said of the copy, for the model. */
	notes: Note[];
	signal: AbortSignal;
};

const IN_A_SANDBOX =
	"You work in a sandbox. You can write only this copy, $HOME and $TMPDIR, and reach only the hosts that the user has allowed. A proxy answers 403 for any other. If that stops your work, say what you need.";

function pushBranchFor(label: string): string {
	const plain = label.replace(/[^\p{L}\p{N}_-]+/gu, "-").replace(/^-|-$/g, "") || "instance";
	return `fleet/${RefName.safeParse(label).success ? label : plain}`;
}

/** git still picks the remote as it does at home. Returns the settings that add refspecs from outside the repository. */
async function directPushes({ git }: Checkout, settings: GitSettings, label: string): Promise<string[]> {
	const remotes = new Set<string>();
	for (const [key, values] of settings) {
		const name = /^remote\.(.+)\.url$/.exec(key)?.[1];
		if (name) remotes.add(name);
		// A branch may name its remote by URL.
		if (/^branch\..+\.(?:push)?remote$/.test(key)) for (const url of values) if (url.includes(":")) remotes.add(url);
	}
	const keys = [...remotes].map((name) => `remote.${name}.push`);
	for (const key of keys) await git.text(["config", "--replace-all", key, `HEAD:refs/heads/${pushBranchFor(label)}`]);
	// A push to anywhere else fails, unless it names a branch.
	if (keys.length > 0) await git.text(["config", "--replace-all", "push.default", "nothing"]);
	const now = keys.some((key) => settings.has(key)) ? await readSettings({ git }) : settings;
	return keys.filter((key) => (now.get(key)?.length ?? 0) > 1);
}

async function missingInUse({ git }: Checkout, settings: GitSettings): Promise<string[]> {
	const missing = missingFilters(settings);
	const using = ["ls-files", "-z", "--", `:(attr:filter=${ALWAYS_GUARDED})`];
	const isIdle = missing.includes(ALWAYS_GUARDED) && (await git.records(using)).length === 0;
	return missing.filter((name) => name !== ALWAYS_GUARDED || !isIdle);
}

/** Directs pushes, runs the set-up command and tells the model of the copy. Returns what the person has yet to hear. */
export async function prepareWorkspace(store: string, workspace: Workspace, preparation: Preparation): Promise<Note[]> {
	const { pushLabel, signal, confinement } = preparation;
	const { root, setup, copiedFrom, objectFormat } = workspace;
	const checkout = await checkoutAt(store, root, signal);
	const settings: GitSettings = checkout.repository ? await readSettings(checkout) : new Map();
	const alsoPushed = pushLabel === undefined ? [] : await directPushes(checkout, settings, pushLabel);
	const submodules = await openSubmodules(store, checkout, workspace.submodules);
	const missing = new Set(await missingInUse(checkout, settings));
	for (const { checkout: inner } of submodules) {
		const own = await readSettings(inner);
		if (pushLabel !== undefined) await directPushes(inner, own, pushLabel);
		for (const name of await missingInUse(inner, own)) missing.add(name);
	}

	const env = setup || copiedFrom ? await preparation.environment() : {};
	if (setup) {
		await runSetup(workspace, { env: pointIntoCopy(env, workspace, { always: true }).env, signal, confinement });
		const made = await withScratch(store, { objectFormat }, signal, (scratch) =>
			listIgnored(checkout, scratch, submodules),
		);
		await updateProgress(store, workspace, signal, () => ({ setup: { made, endedAtMs: Date.now() } }));
	}

	const notes = [
		...note("missing-filter", [...missing].map(toRaw)),
		...note("push", alsoPushed.map(toRaw)),
		...note("variables", pointIntoCopy(env, workspace).stale.map(toRaw)),
	];
	const forModel = [...preparation.notes, ...notes]
		.filter(({ kind }) => kind !== "setup")
		.map(({ message }) => message.replace(" (--include sends one)", ""));
	await writeInstructions(dirname(root), confinement ? [...forModel, IN_A_SANDBOX] : forModel);
	return notes;
}
