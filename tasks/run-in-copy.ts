// Runs a task in a copy of its parent's files: in the parent's own process for `isolate`, in a supervisor for `machine`.
import { mkdtempSync } from "node:fs";
import { symlink, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Environment } from "../pi/environment.ts";
import type { PiProgram } from "../pi/locate.ts";
import { skippedWithoutTrust } from "../pi/trust.ts";
import type { ChildSettings, Task, TaskUpdate } from "../protocol/api/tasks.ts";
import { anySignal } from "../protocol/condition.ts";
import { FleetError } from "../protocol/errors.ts";
import type { Confinement } from "../protocol/sandbox.ts";
import type { Manifest, Note, Workspace } from "../protocol/workspace.ts";
import { confineWorkspace } from "../sandbox/confinement.ts";
import { confinePi } from "../sandbox/pi-confinement.ts";
import { sandboxedRootOf } from "../system/sandbox/mark.ts";
import { below } from "../workspace/git/checkout.ts";
import type { Chunks } from "../workspace/git/git.ts";
import { diff, pointIntoCopy, prepareWorkspace, receive, saveWorkspace } from "../workspace/index.ts";
import { markSandboxed } from "../workspace/store/sandboxed.ts";
import { inStore, makePrivateDirectory, makeTemporary } from "../workspace/store/store.ts";
import { type Answers, argumentsFor, runChild } from "./child.ts";
import { type Child, ChildPool } from "./child-pool.ts";
import { COPY_ROOT_VARIABLE, PARENT_ROOT_VARIABLE } from "./copy-variables.ts";

/** `deleteExpired` takes a temporary directory that has not changed for a day to be abandoned. */
const RENEW_EVERY_MS = 3_600_000;

export type CopyTaskOptions = {
	/** This machine's workspace store. */
	store: string;
	limitBytes: number;
	pi: PiProgram;
	env: Environment;
	/** Ends the child. What it has changed is still reported. */
	stop: AbortSignal;
	/** Ends everything. */
	signal: AbortSignal;
	answers: Answers;
};

/** A task has no command line, so a note that names `--include` names the setting that does the same. */
const messagesOf = (notes: Note[]): string[] =>
	notes.map(({ kind, message }) =>
		kind === "ignored" ? message.replace("--include", "the git setting pi-fleet.include") : message,
	);

/**
 * Makes the copy, runs the child in it, and reports its events and then its patch.
 * However this ends, even by SIGKILL, the copy and every process started in it go too.
 */
export async function* runInCopy(
	task: Task,
	{ manifest, pack, sameMachine }: { manifest: Manifest; pack: Chunks; sameMachine?: boolean },
	{ store, limitBytes, pi, env, stop, signal, answers }: CopyTaskOptions,
): AsyncGenerator<TaskUpdate> {
	// A store of the task's own is one directory for the watchdog to remove. It shares the machine's object caches.
	const own = await makeTemporary(store);
	const pool = new ChildPool(pi, env, own);
	const renewal = setInterval(() => utimes(own, new Date(), new Date()).catch(() => {}), RENEW_EVERY_MS);
	const working = anySignal([stop, signal]);
	try {
		if (!task.child.sandbox) pool.warm(1, undefined);
		// A repository on this machine gets a cache of its own, which must go with the copy.
		const shared = sameMachine && manifest.repository ? "mirrors" : "caches";
		await makePrivateDirectory(inStore(store, shared));
		await symlink(inStore(store, shared), inStore(own, shared));
		const inherits = sameMachine ? "source" : undefined;
		const workspace = await receive(own, manifest, pack, { limitBytes, inherits, sourceStore: store, signal: working });
		yield { copyOf: manifest.root };
		yield { notes: [...messagesOf(manifest.notes), ...trustNotes(task, workspace)] };
		const isSandboxed = task.child.sandbox || sandboxedRootOf(workspace.root);
		const sandbox = isSandboxed ? await confineTask(task, workspace, { store, own, pi, env }) : undefined;
		const told = await prepareWorkspace(own, workspace, {
			confinement: sandbox?.commands,
			pushLabel: `subagent-${workspace.id}`,
			environment: async () => pool.environment,
			notes: manifest.notes,
			signal: working,
		});
		yield { notes: messagesOf(told) };

		const failure = yield* work(task, manifest, workspace, { pool, answers, confinement: sandbox?.pi }, working);
		const { notes, filters, patch } = await diff(own, workspace, { limitBytes, signal });
		yield { notes: messagesOf(notes), filters };
		for await (const chunk of patch) yield { patch: chunk };
		yield { complete: true };
		const saving = { limitBytes, signal, into: store, label: "subagent", parts: "leftovers" } as const;
		const { kept, notes: leftovers } = await saveWorkspace(own, workspace, saving);
		yield { notes: leftovers, hasLeftovers: kept !== undefined };
		if (failure) throw failure;
	} finally {
		clearInterval(renewal);
		await pool.close({ hasStrays: Boolean(manifest.setup) });
	}
}

async function confineTask(
	{ child }: Task,
	workspace: Workspace,
	{ store, own, pi, env }: Pick<CopyTaskOptions, "store" | "pi" | "env"> & { own: string },
) {
	await markSandboxed(workspace);
	const commands = await confineWorkspace(own, workspace, { stateDir: dirname(store), env });
	return { commands, pi: (await confinePi(commands, { pi, args: ["--model", child.model] })).confinement };
}

/** Runs the child. Once all its processes have ended, returns the error that it failed with, if any. */
async function* work(
	task: Task,
	manifest: Manifest,
	workspace: Workspace,
	{ pool, answers, confinement }: { pool: ChildPool; answers: Answers; confinement?: Confinement },
	signal: AbortSignal,
) {
	signal.throwIfAborted();
	const extensions = task.child.extensions.map((file) => counterpartOf(file, manifest, workspace));
	// Pi trusts by path, so without a flag the copy would get whatever the store's parents have.
	const trustFlag = task.trusted ? "--approve" : "--no-approve";
	const variables = {
		...pointIntoCopy(pool.environment, workspace).env,
		[PARENT_ROOT_VARIABLE]: manifest.root,
		[COPY_ROOT_VARIABLE]: workspace.root,
	};
	let child: Child | undefined;
	function end(): void {
		child?.end();
		child?.process.stdout.resume();
	}
	function start(settings: ChildSettings): Child {
		end();
		signal.throwIfAborted();
		// The pool's directory is also the task's store, which a confined child must not write.
		const files = mkdtempSync(join(pool.directory, "child-"));
		const confined = confinement && { ...confinement, write: [...confinement.write, files] };
		child = pool.start([...argumentsFor(settings, files), trustFlag], workspace.cwd, undefined, variables, confined);
		return child;
	}
	const stop = () => child?.end();
	signal.addEventListener("abort", stop);
	try {
		for await (const event of runChild({ ...task.child, extensions }, start, task.packet, answers)) yield { event };
		return undefined;
	} catch (error) {
		return error;
	} finally {
		signal.removeEventListener("abort", stop);
		end();
		await pool.settled();
	}
}

function counterpartOf(extension: string, { root }: Manifest, workspace: Workspace): string {
	const path = below(root, extension);
	if (path !== undefined) return join(workspace.root, path);
	throw new FleetError(
		"bad_request",
		`The child extension ${extension} is outside ${root}, which is what was copied.`,
		{
			remedy: "Give a cwd inside the project, or run the task without isolate and machine.",
		},
	);
}

function trustNotes({ trusted }: Task, { cwd }: Workspace): string[] {
	const skipped = trusted ? [] : skippedWithoutTrust(cwd);
	return skipped.length > 0 ? [`The project is not trusted, so the child skipped its ${skipped.join(", ")}.`] : [];
}
