// A process's tag is in its environment, which it can clear, and which macOS hides for Pi and for every system program.
// So whoever starts a process also records its pid and start time, in one file for each of its tags.
// The files are in the user's home, because a subagent's parent may have no state directory.
// Every Pi that we start loads this file, so it uses no library.
import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { identify, isAlive, type ProcessId, processTable } from "./process-table.ts";
import { TAGS_VARIABLE, tagsIn } from "./process-tags.ts";

const directory = (): string => join(homedir(), ".cache/pi-fleet/processes");
const fileOf = (tag: string): string => join(directory(), encodeURIComponent(tag));

let bootId: string | undefined;
const thisBoot = (): string => (bootId ??= processTable.bootId());

/** What this process recorded itself, in case the home cannot be written. */
const remembered = new Map<string, ProcessId[]>();

function record(tags: string[], find: () => ProcessId[]): void {
	try {
		const ids = find();
		for (const tag of tags) remembered.set(tag, [...(remembered.get(tag) ?? []).filter(isAlive), ...ids]);
		if (ids.length === 0) return;
		mkdirSync(directory(), { recursive: true, mode: 0o700 });
		const lines = ids.map(({ pid, started }) => `${pid} ${started} ${thisBoot()}\n`).join("");
		for (const tag of tags) appendFileSync(fileOf(tag), lines, { mode: 0o600 });
	} catch {
		// The process is running, and must not fail over its record. Its parentage and its tag can still find it.
	}
}

function groupExists(leader: number): boolean {
	try {
		return process.kill(-leader, 0);
	} catch {
		return false;
	}
}

/** Records a child that has just been started with `env`, and when it exits, what it leaves in its process group. */
export function recordChild(child: ChildProcess, env: NodeJS.ProcessEnv): void {
	const { pid } = child;
	const tags = tagsIn(env);
	if (!pid || tags.length === 0) return;
	record(tags, () => [identify(pid) ?? []].flat());
	// A group's id is not given to another process while the group has a member.
	child.once("exit", () => {
		if (groupExists(pid)) record(tags, () => processTable.all(TAGS_VARIABLE).filter(({ groupId }) => groupId === pid));
	});
}

const SUBSCRIBED = Symbol.for("pi-fleet.records-children");

/** Inside a Pi: records every process that it starts, such as each bash call. Pi loads extensions more than once. */
export function recordAllChildren(): void {
	if (Reflect.get(globalThis, SUBSCRIBED)) return;
	Reflect.set(globalThis, SUBSCRIBED, true);
	subscribe("child_process", (message) => {
		const { process: child } = message as { process: ChildProcess };
		child.once("spawn", () => recordChild(child, process.env));
	});
}

function readRecords(tag: string): string {
	try {
		return readFileSync(fileOf(tag), "utf8");
	} catch {
		// There are none, or another process has just forgotten them.
		return "";
	}
}

/** Some of them may have ended. */
export function recordedProcesses(tag: string): ProcessId[] {
	const rows = readRecords(tag)
		.split("\n")
		.map((line) => line.split(" "));
	const ids = rows.flatMap(([pid, started = "", boot]) => (boot === thisBoot() ? { pid: Number(pid), started } : []));
	return [...ids, ...(remembered.get(tag) ?? [])];
}

export function forgetProcesses(tag: string): void {
	remembered.delete(tag);
	rmSync(fileOf(tag), { force: true });
}

/** Removes the records that a crash or a restart of the machine left behind. */
export function forgetEndedProcesses(): void {
	for (const tag of existsSync(directory()) ? readdirSync(directory()).map(decodeURIComponent) : []) {
		// A file that has only just been made may not have its first line yet.
		if (readRecords(tag) && !recordedProcesses(tag).some(isAlive)) forgetProcesses(tag);
	}
}
