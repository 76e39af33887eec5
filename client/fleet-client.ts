import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import type { GcRequest, GcResult } from "../protocol/api/gc.ts";
import type { InstanceChanges, Place, Started } from "../protocol/api/instances.ts";
import type { Machine, RadiusState } from "../protocol/api/machines.ts";
import { checked, FleetError } from "../protocol/errors.ts";
import { type PromptImage, PromptImages } from "../protocol/image.ts";
import type {
	Answer,
	Cursor,
	Instance,
	Outcome,
	PiCommand,
	PiResponse,
	Question,
	RunningTask,
	THINKING_LEVELS,
} from "../protocol/instance.ts";
import { parseAddress } from "../protocol/instance.ts";
import { type InstanceSpec, specOf } from "../protocol/instance-spec.ts";
import type { Limits } from "../protocol/totals.ts";
import { type CapAdditions, type Caps, withAdditions } from "./caps.ts";
import { type CheckOptions, untilOf } from "./check-options.ts";
import { Connection, type ConnectOptions } from "./connection.ts";
import { findQuestion } from "./find-question.ts";
import {
	type ConversationUpdate,
	type FollowOptions,
	followConversation,
	type PiObject,
	readConversation,
} from "./follow.ts";
import type { CheckRun } from "./inside/check.ts";
import type { ExecOptions, ExecResult } from "./inside/exec.ts";
import type { Copied, CopyFilesOptions } from "./inside/files.ts";
import type { Forwarded, ForwardOptions } from "./inside/forward.ts";
import type { ShellOptions } from "./inside/shell.ts";
import {
	awaitPlannedLanding,
	type Landing,
	type LandOptions,
	land,
	planLanding,
	type Synced,
	type SyncOptions,
	sync,
} from "./land.ts";
import { AUTO, requireAutoFor } from "./placement.ts";
import { type FleetReport, readReport } from "./report.ts";
import { openRpcStream, type RpcStream } from "./rpc-stream.ts";
import { type CopyOptions, type Diff, type Pulled, type PullOptions, readDiff, transfer } from "./transfer.ts";
import { type CompareOptions, type Comparison, compare } from "./try/compare.ts";
import { type KeepOptions, type Kept, keep } from "./try/keep.ts";
import { startCandidates, type TryOptions } from "./try/start.ts";

/** Aborting stops the waiting. It does not undo what was asked. */
export type Abortable = { signal?: AbortSignal };
type InstanceOptions = Omit<InstanceSpec, "subagent" | "startedBy" | "depth"> &
	CopyOptions & { label?: string; thinking?: (typeof THINKING_LEVELS)[number] };
export type SpawnOptions = InstanceOptions &
	Limits & {
		cwd?: string;
		session?: string;
		args?: string[];
		on?: string;
		worktree?: boolean;
		/** A commit to make the copy of, without the edits in the checkout. */
		from?: string;
		/** A Markdown role whose prompt, tools and model it starts with. */
		agent?: string;
	};
/** With `cwd`, only the conversation is copied, and it carries on in that directory of the target. */
export type BranchOptions = InstanceOptions & Limits & { to?: string; worktree?: boolean; cwd?: string };
export type MoveOptions = InstanceOptions & { now?: boolean; cwd?: string };
export type ResumeOptions = Pick<InstanceSpec, "waitForQuota" | "fallbackModel"> &
	Caps &
	CapAdditions & { cwd?: string; model?: string; force?: boolean };
export type Scope = { allMachines?: boolean };
/** `machine` lists that one alone. `repository` is a folder here, with its copies. In `label`, `*` stands for any text. */
export type ListOptions = Scope & { machine?: string; repository?: string; label?: string };
/** With `peek`, the outcome stays unread until `markRead`. */
export type ReadOptions = Abortable & { peek?: boolean };
export type PromptOptions = ReadOptions &
	CheckOptions & {
		/** Up to 20 PNG, JPEG, GIF or WebP images, of 24 MiB together. A model that takes none refuses the prompt. */
		images?: PromptImage[];
		/** Joins the run in progress instead of waiting for its end. */
		steer?: boolean;
		/** Runs only if the run before it was answered, and is aborted otherwise. It cannot go with `steer`. */
		ifOk?: boolean;
		/** A prompt with an id that the instance has seen is not run again. */
		commandId?: string;
	};
/** An accepted prompt. `ahead` is how many runs it waits for. */
export type Ticket = { instance: string; commandId: string; ahead: number };
/** `notes` are for the person: what stayed behind, what was skipped. `sentBytes` is the size of the files that were sent. */
export type StartedInstance = Instance & {
	notes: string[];
	sentBytes?: number;
	/** The check of the role that it was started as, to pass to `submit`. */
	roleCheck?: CheckOptions;
};
/** `patch` is a file with its diff, and `kept` a folder with the rest of its work. Both are on its machine for 30 days. */
export type RemovedInstance = Instance & { patch?: string; kept?: string; notes: string[] };

const SHUTDOWN_TIMEOUT_MS = 10_000;
const newInstance = (options: InstanceOptions & Limits) => ({
	...specOf(options),
	totalBudget: options.totalBudget,
	maxTokens: options.maxTokens,
	id: crypto.randomUUID(),
	label: options.label,
	thinking: options.thinking,
});
const flatten = ({ instance, ...rest }: Started): StartedInstance => ({ ...instance, ...rest });

/**
 * Drives a fleet. `instance` is a label, an id or a unique id prefix, or `machine:` and one of those.
 * It connects at first use, and every method carries on across a restart of the supervisor, without doing anything twice.
 */
export class FleetClient {
	readonly #connection: Connection;

	constructor(options: ConnectOptions = {}) {
		this.#connection = new Connection(options);
	}

	/** Resolves once the instance is online. If it fails, nothing is left behind. */
	async spawn({ agent, ...given }: SpawnOptions = {}): Promise<StartedInstance> {
		if (agent !== undefined) return this.#spawnAs(agent, given);
		const { on: named, worktree: wantsCopy, cwd, session, args = [], ...options } = given;
		const on = named ?? (options.need?.length ? AUTO : undefined);
		// For a session, the supervisor finds the directory and makes the copy.
		const worktree = wantsCopy || (options.sandbox && on === undefined && session === undefined);
		const callerCwd = process.cwd();
		if (options.from !== undefined && !worktree && (on === undefined || cwd !== undefined))
			throw new FleetError("bad_request", "--from is for a copy of the files.", { remedy: "Add --worktree." });
		if (on === undefined && !worktree) {
			const request = { ...newInstance(options), cwd, callerCwd, session, args };
			return flatten(await this.#connection.call("spawn", request));
		}
		// On another machine `cwd` is a directory there, unless a copy was asked for.
		const [here, there] = worktree ? [cwd, undefined] : [undefined, cwd];
		const source = { directory: here ?? ".", callerCwd, session: session && resolve(session), args };
		return flatten(await transfer(this.#connection, { ...options, source, to: on, cwd: there }));
	}

	/** The roles that `spawn` can take as `agent` in a folder of this machine. */
	async roles({ cwd = "." }: { cwd?: string } = {}): Promise<{ name: string; description: string }[]> {
		const { roles } = (await import("./roles.ts")).rolesFrom(resolve(cwd), "both", this.#connection.env);
		return roles.map(({ name, description }) => ({ name, description }));
	}

	/** A new instance with the conversation so far. The source carries on, even mid-turn. */
	clone(instance: string, options: BranchOptions = {}): Promise<StartedInstance> {
		return this.#branch({ instance }, options);
	}

	/** As `clone`, from an earlier entry. */
	fork(instance: string, at: string, options: BranchOptions = {}): Promise<StartedInstance> {
		return this.#branch({ instance, at }, options);
	}

	/** Waits for the turn to end, or aborts it with `now`, and carries on with the instance on the machine `to`. */
	async move(instance: string, to: string, { now = false, ...options }: MoveOptions = {}): Promise<StartedInstance> {
		return flatten(await transfer(this.#connection, { ...options, source: { instance }, to, move: { now } }));
	}

	/** What the instance has changed in its workspace. `patch` is for `git apply`. */
	diff(instance: string, { signal }: Abortable = {}): Promise<Diff> {
		return readDiff(this.#connection, instance, signal);
	}

	/** Merges those changes into the checkout that the workspace was copied from, or makes a branch of them there. */
	async pull(instance: string, { into, ...options }: PullOptions = {}): Promise<Pulled> {
		const request = {
			...options,
			instance,
			into: into === undefined ? into : resolve(into),
			commandId: crypto.randomUUID(),
		};
		const { machine, root, branch, stat, notes } = await this.#connection.call("pull", request);
		return { machine, root, branch, stat, notes: notes.map(({ message }) => message) };
	}

	/** Brings the new commits of that checkout into the workspace, keeps the work on top, and tells the model. */
	sync(instance: string, options: SyncOptions = {}): Promise<Synced> {
		return sync(this.#connection, instance, options);
	}

	/** Commits each instance's work on that checkout's current branch. A failure is a result, not an exception. */
	land(instances: string | string[], options: LandOptions = {}): Promise<Landing[]> {
		return land(this.#connection, [instances].flat(), options);
	}

	/** Has the supervisor land the work, with `fix`, once this prompt is answered. `until` is the prompt's own check, and `branch` the only one to land on. */
	landWhenAnswered(
		ticket: Omit<Ticket, "ahead">,
		options: { until?: string; trust?: boolean; branch?: string } = {},
	): Promise<void> {
		return planLanding(this.#connection, ticket, options);
	}

	/** Starts several instances on one task, each in its own copy. Resolves once all have it. If one fails to start, none is left. */
	try(text: string, options: TryOptions): Promise<StartedInstance[]> {
		return startCandidates(this, text, options);
	}

	/** The candidates of the try with this label, best first. */
	compare(name: string, options: CompareOptions = {}): Promise<Comparison> {
		return compare(this, name, options);
	}

	/** Pulls a candidate, or lands it. If that succeeds, it removes the others and saves their patches. */
	async keep(instance: string, { land, ...options }: KeepOptions = {}): Promise<Kept> {
		return keep(this, await this.status(instance), async () => {
			if (!land) return { pulled: await this.pull(instance) };
			const [landed] = await this.land(instance, options);
			if (landed?.status === "failed") throw FleetError.fromFailure(landed.error);
			return { landed };
		});
	}

	/** Runs a program in the instance's directory and environment. An exit code other than 0 is a result, not an exception. */
	async exec(instance: string, command: string[], options: ExecOptions = {}): Promise<ExecResult> {
		return (await import("./inside/exec.ts")).exec(this.#connection, instance, command, options);
	}

	/** Runs a check once on the instance's files as they are. The default is its latest check, or else `pi-fleet.check`. */
	async runCheck(instance: string, options: Abortable & { command?: string } = {}): Promise<CheckRun> {
		return (await import("./inside/check.ts")).runCheck(this.#connection, instance, options);
	}

	/** Connects a terminal, by default this process's, to an interactive shell there. Resolves when that shell exits. */
	async shell(instance: string, options: ShellOptions = {}): Promise<{ exitCode: number }> {
		return (await import("./inside/shell.ts")).shell(this.#connection, instance, options);
	}

	/** The instance's directory, and the machine that has it. */
	async path(instance: string): Promise<{ machine: string; path: string }> {
		return this.#connection.call("findInside", { instance }).then(({ machine, cwd }) => ({ machine, path: cwd }));
	}

	/** Copies a file or a folder from the instance's directory to `destination`, by default the current directory. */
	async get(instance: string, path: string, destination?: string, options: CopyFilesOptions = {}): Promise<Copied> {
		return (await import("./inside/files.ts")).get(this.#connection, instance, path, destination, options);
	}

	/** Copies a file or a folder of this machine to `path`, by default the instance's directory. */
	async put(instance: string, file: string, path?: string, options: CopyFilesOptions = {}): Promise<Copied> {
		return (await import("./inside/files.ts")).put(this.#connection, instance, file, path, options);
	}

	/** Serves a loopback port of the instance's machine on this machine's loopback. Resolves once it is listening. */
	async forward(instance: string, port: number, options: ForwardOptions = {}): Promise<Forwarded> {
		return (await import("./inside/forward.ts")).forward(this.#connection, instance, port, options);
	}

	/** The user messages that `fork` can branch before. */
	places(instance: string): Promise<Place[]> {
		return this.#connection.call("places", { instance });
	}

	/** For a remote instance, `cwd` is a path on its machine. */
	async resume(instance: string, { cwd, ...options }: ResumeOptions = {}): Promise<StartedInstance> {
		const caps = await withAdditions(options, options, instance, () => this.status(instance));
		const anchored = cwd && !parseAddress(instance).machine ? resolve(cwd) : cwd;
		return flatten(await this.#connection.call("resume", { ...options, ...caps, instance, cwd: anchored }));
	}

	/** Resolves once every process of the instance is gone. */
	stop(instance: string): Promise<Instance> {
		return this.#connection.call("stop", { instance });
	}

	/** Keeps the session file. Without `force`, it refuses an instance that is busy, or whose work is nowhere else. */
	remove(instance: string, options: { force?: boolean } = {}): Promise<RemovedInstance> {
		return this.#connection.call("remove", { ...options, instance });
	}

	/** The instances of a silent machine are its last known ones, marked with `unreachableSince`. */
	list({ allMachines, machine, repository, label }: ListOptions = {}): Promise<{
		instances: Instance[];
		warnings: string[];
		elsewhere?: number;
		hosted?: RunningTask[];
	}> {
		const folder = repository === undefined ? undefined : resolve(repository);
		const real = folder && existsSync(folder) ? realpathSync(folder) : folder;
		return this.#connection.call("list", { allMachines, machine, repository: real, label });
	}

	/** The jobs of every machine that are running or have ended since `since`, which is 12 hours ago by default. */
	report({ since = new Date(Date.now() - 12 * 3_600_000) }: { since?: Date } = {}): Promise<FleetReport> {
		return readReport(this.#connection, since);
	}

	/** Removes finished workspaces and whatever else is no longer needed, and never work that is not pulled. */
	gc(options: GcRequest = {}): Promise<GcResult> {
		return this.#connection.call("gc", options);
	}

	machines(): Promise<{ machines: Machine[]; radius: RadiusState }> {
		return this.#connection.call("machines", {});
	}

	status(instance: string): Promise<Instance> {
		return this.#connection.call("status", { instance });
	}

	/** As `status`, but it measures `work` now, and looks in the origin for what was pulled. */
	checkWork(instance: string, { signal }: Abortable = {}): Promise<Instance> {
		return this.#connection.call("checkWork", { instance }, signal);
	}

	/** Sends a prompt and waits for its outcome. A failed run is an outcome, not an exception. */
	async prompt(instance: string, text: string, options: PromptOptions = {}): Promise<Outcome> {
		return this.outcome(await this.submit(instance, text, options), options);
	}

	/** Resolves once the prompt is on the instance's disk. */
	async submit(instance: string, text: string, options: PromptOptions = {}): Promise<Ticket> {
		const { steer, ifOk, commandId = crypto.randomUUID(), signal } = options;
		if (steer && ifOk)
			throw new FleetError("bad_request", "A prompt that joins a run cannot also wait for its success.");
		const until = untilOf(options);
		if (steer && until)
			throw new FleetError("bad_request", "A prompt that joins a run cannot have a check of its own.");
		const images = options.images?.length ? checked(PromptImages, options.images, "images") : undefined;
		return {
			instance,
			commandId,
			...(await this.#connection.call("submit", { instance, commandId, text, images, steer, ifOk, until }, signal)),
		};
	}

	outcome({ instance, commandId }: Omit<Ticket, "ahead">, { signal, peek }: ReadOptions = {}): Promise<Outcome> {
		return this.#connection.call("outcome", { instance, commandId, peek }, signal);
	}

	/** Sends a failed prompt again: the latest, or the one of the instance's `failures` whose id starts with `id`. */
	async retry(instance: string, { id, signal }: Abortable & { id?: string } = {}): Promise<Ticket & { task?: string }> {
		const commandId = crypto.randomUUID();
		return {
			instance,
			commandId,
			...(await this.#connection.call("retry", { instance, commandId, failed: id }, signal)),
		};
	}

	/** Marks the outcome that ended at `at` as read. Without `at`, it marks the last outcome and every failure. */
	async markRead(instance: string, { at, signal }: Abortable & { at?: string } = {}): Promise<void> {
		await this.#connection.call("markRead", { instance, at }, signal);
	}

	/**
	 * Waits until the instance has nothing left to run or to land, and returns its last outcome.
	 * With `unread`, it waits for an outcome that nobody has read instead, and returns the oldest.
	 */
	async wait(
		instance: string,
		{ signal, peek, unread }: ReadOptions & { unread?: boolean } = {},
	): Promise<{ instance: Instance; outcome?: Outcome }> {
		if (unread) for await (const now of this.track(instance, { signal })) if (now.unread) break;
		const read = () => this.#connection.call("wait", { instance, peek, oldestUnread: unread }, signal);
		const first = await read();
		const mayLand = !unread && first.instance.origin && first.outcome?.kind === "answered";
		if (!mayLand) return first;
		await awaitPlannedLanding(this.#connection, first.instance.id, signal);
		// Even if no landing was left to wait for, one may have failed since the first reading.
		return read();
	}

	/** Ends the run, cancels open questions, and drops everything queued. */
	abort(instance: string): Promise<{ wasBusy: boolean; dropped: string[] }> {
		const commandId = crypto.randomUUID();
		return this.#connection.call("abort", (ageMs) => ({ instance, commandId, ageMs }));
	}

	/** Every open question, oldest first. */
	async inbox(): Promise<Question[]> {
		const { instances } = await this.list({ allMachines: true });
		return instances.flatMap(({ questions }) => questions ?? []).sort((a, b) => a.askedAt.localeCompare(b.askedAt));
	}

	/** `id` is a question's id, a unique prefix of it, or an instance that has one open question. The first answer wins. */
	async answer(id: string, answer: Answer): Promise<Question> {
		const { instances } = await this.list({ allMachines: true });
		const found = findQuestion(id, instances);
		const params = { instance: found.address, questionId: found.question.id, answer, commandId: crypto.randomUUID() };
		await this.#connection.call("answer", (ageMs) => ({ ...params, ageMs }));
		return found.question;
	}

	/** Any of Pi's RPC commands, with Pi's meaning and Pi's response. */
	rpc(instance: string, command: PiCommand, { signal }: Abortable = {}): Promise<PiResponse> {
		const commandId = crypto.randomUUID();
		return this.#connection.call("rpc", (ageMs) => ({ instance, command, commandId, ageMs }), signal);
	}

	rpcStream(instance: string, { signal }: Abortable = {}): Promise<RpcStream> {
		return openRpcStream(this.#connection, instance, signal);
	}

	/** Pi's events from now, or from after `cursor`, until that Pi ends. Resolves once none can be missed. */
	async events(
		instance: string,
		{ cursor, signal }: Abortable & { cursor?: Cursor } = {},
	): Promise<AsyncIterable<{ cursor: Cursor; event: PiObject }>> {
		const batches = this.#connection.stream("events", () => ({ instance, cursor }), signal);
		const first = await batches.next();
		async function* all() {
			try {
				for (let batch = first; !batch.done; batch = await batches.next()) {
					cursor = batch.value.cursor;
					for (const { seq, json } of batch.value.events) yield { cursor: { ...cursor, seq }, event: JSON.parse(json) };
				}
			} finally {
				await batches.return(undefined);
			}
		}
		return all();
	}

	/** The active branch of the session. With `follow`, live events come after it until the instance is stopped. */
	conversation(
		instance: string,
		options: FollowOptions & { follow?: boolean } = {},
	): AsyncIterable<ConversationUpdate> {
		if (options.before !== undefined && (options.follow || options.pageBytes === undefined))
			throw new FleetError("bad_request", "`before` needs `pageBytes`, and cannot go with `follow`.");
		return options.follow
			? followConversation(this.#connection, instance, options)
			: readConversation(this.#connection, instance, options.signal, !options.peek, options);
	}

	/** The instance now and after each change, until it is removed. */
	track(instance: string, { signal }: Abortable = {}): AsyncIterable<Instance> {
		return this.#connection.stream("track", () => ({ instance }), signal);
	}

	/** Every instance, then those that change, and the addresses of those that are removed. */
	async *watch({ allMachines, signal }: Scope & Abortable = {}): AsyncIterable<InstanceChanges> {
		const present = new Set<string>();
		let reopened = false;
		const params = () => {
			reopened = true;
			return { allMachines };
		};
		for await (const batch of this.#connection.stream("watch", params, signal)) {
			// A new supervisor sends all that it has, and cannot say what went meanwhile.
			const addresses = new Set(batch.instances.map(({ address }) => address));
			const removed = reopened ? [...present.difference(addresses)] : batch.removed;
			reopened = false;
			for (const address of removed) present.delete(address);
			for (const address of addresses) present.add(address);
			yield { instances: batch.instances, removed };
		}
	}

	/** Ends the supervisor and closes this client. Resolves with how many instances were left running. */
	async shutdown({ stopInstances = false } = {}): Promise<number> {
		const { leftRunning, ...supervisor } = await this.#connection.call("shutdown", { stopInstances });
		this.close();
		const { waitForExit } = await import("../system/process-tree.ts");
		await waitForExit([supervisor], SHUTDOWN_TIMEOUT_MS);
		return leftRunning;
	}

	close(): void {
		this.#connection.close();
	}

	async #spawnAs(agent: string, given: SpawnOptions): Promise<StartedInstance> {
		const { asRole, asCheckOptions } = await import("./roles.ts");
		const cwd = given.on === undefined || given.worktree ? given.cwd : undefined;
		if (cwd && !existsSync(cwd)) throw new FleetError("cwd_missing", `There is no directory ${resolve(cwd)}.`);
		const notes: string[] = [];
		const { options, check } = await asRole(agent, given, this, (note) => notes.push(note), this.#connection.env);
		const started = await this.spawn(options);
		return { ...started, notes: [...notes, ...started.notes], roleCheck: asCheckOptions(check) };
	}

	async #branch(
		source: { instance: string; at?: string },
		{ worktree, ...options }: BranchOptions,
	): Promise<StartedInstance> {
		if (worktree || options.sandbox || options.to !== undefined || options.cwd !== undefined) {
			return flatten(await transfer(this.#connection, { ...options, source }));
		}
		requireAutoFor(options.need, undefined);
		return flatten(await this.#connection.call("branch", { ...source, ...newInstance(options) }));
	}
}
