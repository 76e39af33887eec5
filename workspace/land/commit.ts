// Makes commits as `git commit` would: with the user's identity, signing and hooks. `git commit` itself cannot be used,
// because it would run `post-commit` for a commit that has yet to pass its check.
import { constants, realpathSync } from "node:fs";
import { access, readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import type { CommitSummary } from "../../protocol/land.ts";
import type { Confinement } from "../../protocol/sandbox.ts";
import { firstLine, shellWord } from "../../protocol/text.ts";
import { runCommand } from "../../system/run-command.ts";
import { writeAnew } from "../../system/sandbox/files.ts";
import { reach } from "../../system/sandbox/reach.ts";
import { requireRepository } from "../git/checkout.ts";
import { userGit } from "../git/conversions.ts";
import { copyObjects } from "../git/pack.ts";
import { isOn, setting } from "../git/settings.ts";
import { outputTail } from "../receive/setup.ts";
import type { Draft } from "./drafts.ts";
import type { Arrival } from "./merge-onto-branch.ts";
import type { ScratchCopy, Variables } from "./scratch-copy.ts";

const HOOKS = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"] as const;
const HOOK_TIMEOUT_MS = 10 * 60 * 1000;

type HookName = (typeof HOOKS)[number];
/** The path of each commit hook that the checkout has. */
export type Hooks = Map<HookName, string>;

export async function findHooks({ checkout, settings }: Arrival): Promise<Hooks> {
	const configured = setting(settings, "core.hookspath")?.replace(/^~(?=\/)/, homedir());
	const folder = resolve(checkout.root, configured ?? join(requireRepository(checkout).commonDirectory, "hooks"));
	const hooks: Hooks = new Map();
	for (const name of HOOKS) {
		const path = join(folder, name);
		// git passes over a hook that it cannot run.
		await access(path, constants.X_OK).then(
			() => hooks.set(name, path),
			() => {},
		);
	}
	return hooks;
}

/** What a sandbox has to show for the hooks to run. Husky's are in `.husky/_`, and run those in the folder above. */
export const foldersOf = (hooks: Hooks): string[] =>
	[...hooks.values()].flatMap((path) => [dirname(path).replace(/(?<=\/\.husky)\/_$/, ""), realpathSync(path)]);

export type HookPlace = { hooks: Hooks; root: string; env: Variables; signal?: AbortSignal; confinement?: Confinement };

export async function runHook({ hooks, root, env, signal, confinement }: HookPlace, name: HookName, ...args: string[]) {
	const path = hooks.get(name);
	if (!path) return;
	const options = { cwd: root, env: { ...env, GIT_EDITOR: ":" }, timeoutMs: HOOK_TIMEOUT_MS, signal, confinement };
	const { failure, output } = await runCommand([path, ...args].map(shellWord).join(" "), options);
	const code = name === "commit-msg" ? "message_refused" : "hook_failed";
	if (failure) throw new FleetError(code, `The ${name} hook ${failure}.\n${outputTail(output)}`.trim());
}

/** Returns the draft as the hooks leave it. A formatter may change its files, and another hook its message. */
async function passHooks({ scratch }: Arrival, copy: ScratchCopy, hooks: Hooks, draft: Draft): Promise<Draft> {
	const place = { ...copy, hooks, signal: scratch.git.signal };
	const file = join(copy.root, ".git/COMMIT_EDITMSG");
	await runHook(place, "pre-commit");
	await writeAnew(file, `${draft.message.trim()}\n`);
	await runHook(place, "prepare-commit-msg", file, "message");
	await runHook(place, "commit-msg", file);
	const tree = await copy.git.text(["write-tree"]);
	if (tree !== draft.tree) await copyObjects(copy.git, scratch.git, [tree], [draft.tree]);
	return { tree, message: await reach(file, (found) => readFile(found, "utf8")) };
}

/** Makes the commits in the scratch repository, on top of the branch. Without `copy`, no hook runs. */
export async function makeCommits(
	arrival: Arrival,
	drafts: Draft[],
	{ env, hooks, copy }: { env: Variables; hooks: Hooks; copy?: ScratchCopy },
): Promise<{ commits: CommitSummary[]; tree: string }> {
	// The caller's variables lead to the signing agent, and may name the author.
	const git = userGit(arrival).with(env);
	const signing = isOn(setting(arrival.settings, "commit.gpgsign")) ? ["--gpg-sign"] : [];
	const commits: CommitSummary[] = [];
	let tree = arrival.headTree;
	for (const draft of drafts) {
		const parent = commits.at(-1)?.id ?? arrival.head;
		await copy?.reset(parent, draft.tree);
		const { message, ...files } = copy && hooks.size > 0 ? await passHooks(arrival, copy, hooks, draft) : draft;
		tree = files.tree;
		const args = ["commit-tree", ...signing, ...(parent ? ["-p", parent] : []), tree];
		commits.push({ id: await git.text(args, { input: `${message.trim()}\n` }), subject: firstLine(message) });
	}
	return { commits, tree };
}
