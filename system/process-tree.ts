import type { ChildProcess } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { hasCode } from "../protocol/errors.ts";
import { forgetProcesses, recordedProcesses } from "./process-records.ts";
import { identify, isAlive, type ProcessId, type ProcessInfo, processTable } from "./process-table.ts";
import { TAGS_VARIABLE, UNOWNED } from "./process-tags.ts";

/** How long a process has between SIGTERM and SIGKILL. */
export const STOP_GRACE_MS = 5_000;
/** A process stuck in the kernel outlasts even SIGKILL, and runs no more code of its own. */
const KILL_WAIT_MS = 2_000;
const POLL_MS = 20;

/**
 * The processes that provably belong to `tag`: those recorded for it or in `known`, those that carry it, and from each
 * of these its children and the process group that it leads.
 * A supervisor started from inside an instance is marked unowned, and stays out with all that is below it.
 */
export function ownedProcesses(tag: string, known: readonly ProcessId[] = []): ProcessInfo[] {
	const all = processTable.all(TAGS_VARIABLE).filter(({ pid, value }) => pid !== process.pid && value !== UNOWNED);
	const keyOf = ({ pid, started }: ProcessId) => `${pid} ${started}`;
	const recorded = new Set([...recordedProcesses(tag), ...known].map(keyOf));
	const children = Map.groupBy(all, ({ parentPid }) => parentPid);
	const groups = Map.groupBy(all, ({ groupId }) => groupId);
	const owned = new Set(all.filter((found) => recorded.has(keyOf(found)) || found.value?.split(",").includes(tag)));
	for (const { pid } of owned) {
		for (const follower of [...(children.get(pid) ?? []), ...(groups.get(pid) ?? [])]) owned.add(follower);
	}
	return [...owned];
}

/** A job that a bash call left behind has lost its parent. Pi's own children, such as MCP servers, have not. */
export function backgroundJobs(tag: string, piPid: number | undefined): ProcessInfo[] {
	const owned = ownedProcesses(tag);
	return owned.filter(({ pid, parentPid }) => pid !== piPid && !owned.some((other) => other.pid === parentPid));
}

/** In a sandbox, such a job goes to the sandbox's first process, a grandchild of the runner. Its oldest child is Pi. */
export function backgroundJobsInSandbox(tag: string, runnerPid: number | undefined): ProcessInfo[] {
	const owned = ownedProcesses(tag);
	const childrenOf = (parent?: number) => owned.filter(({ parentPid }) => parentPid === parent);
	const firsts = childrenOf(runnerPid).flatMap(({ pid }) => childrenOf(pid));
	return firsts.flatMap(({ pid }) =>
		childrenOf(pid)
			.sort((a, b) => Number(a.started) - Number(b.started))
			.slice(1),
	);
}

/** Signals the process only if it is still the one that `id` names. */
export function signalProcess(id: ProcessId, signal: NodeJS.Signals): void {
	try {
		if (identify(id.pid)?.started === id.started) process.kill(id.pid, signal);
	} catch (error) {
		if (!hasCode(error, "ESRCH", "EPERM")) throw error;
	}
}

/**
 * Kills the process group that a detached child leads.
 *
 * Contract: call it no later than the child's `exit` event. After that, the group's id may be another process's.
 */
export function killGroup({ pid }: ChildProcess): void {
	try {
		if (pid) process.kill(-pid, "SIGKILL");
	} catch (error) {
		// macOS answers EPERM for a group that has only zombies left.
		if (!hasCode(error, "ESRCH", "EPERM")) throw error;
	}
}

/** Polls, because only a parent is told of an exit. Resolves false if some are still alive after `timeoutMs`. */
export async function waitForExit(ids: readonly ProcessId[], timeoutMs: number): Promise<boolean> {
	const deadline = performance.now() + timeoutMs;
	while (ids.some(isAlive)) {
		if (performance.now() >= deadline) return false;
		await sleep(POLL_MS);
	}
	return true;
}

/** Sends SIGTERM to everything that belongs to `tag`, and SIGKILL to what is left after the grace period and `beforeKill`. */
export async function endProcesses(
	tag: string,
	graceMs = STOP_GRACE_MS,
	beforeKill?: () => Promise<void>,
): Promise<void> {
	let owned = ownedProcesses(tag);
	if (owned.length === 0) return forgetProcesses(tag);
	for (const id of owned) signalProcess(id, "SIGTERM");
	if (!(await waitForExit(owned, graceMs))) await beforeKill?.();

	// Looking again finds whatever they started while they were ending.
	const deadline = performance.now() + KILL_WAIT_MS;
	while (performance.now() < deadline) {
		owned = ownedProcesses(tag, owned);
		if (owned.length === 0) return forgetProcesses(tag);
		for (const id of owned) signalProcess(id, "SIGKILL");
		await waitForExit(owned, KILL_WAIT_MS);
	}
}
