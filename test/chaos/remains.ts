// Reads what a run left on disk, with none of the product's readers.
import { globSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { type Machine, readIfThere } from "./testbed.ts";

export type Entry = {
	id?: string;
	parentId?: string | null;
	role?: string;
	text: string;
	/** The background subagent that the entry records, and the ids of those whose results it holds. */
	started?: { id: string; task: string };
	results: string[];
};
export type Stored = {
	id: string;
	label: string;
	cwd: string;
	sessionFile: string;
	createdAt: string;
	movedTo?: string;
	moving?: object;
};

export type Remains = {
	records: Stored[];
	/** By path, without their headers. */
	sessions: Map<string, Entry[]>;
	/** The text files of each working directory, by name. */
	directories: Map<string, Map<string, string | undefined>>;
	/** The diffs that removals saved. */
	patches: string[];
	/** Errors that a supervisor or an agent logged as its own fault. */
	complaints: string[];
};

function parse(text = "") {
	try {
		return JSON.parse(text);
	} catch {
		return undefined;
	}
}

function recordsOf({ stateDir }: Machine): Stored[] {
	const index = parse(readIfThere(join(stateDir, "instances.json"))) ?? [];
	const copies = globSync(join(stateDir, "instances/*/record.json")).flatMap((file) => parse(readIfThere(file)) ?? []);
	return [...new Map<string, Stored>([...index, ...copies].map((record) => [record.id, record])).values()];
}

/** A line that a killed Pi left torn is skipped, as Pi skips it. */
function entriesOf(file: string): Entry[] {
	const lines = readIfThere(file)?.split("\n").slice(1) ?? [];
	return lines
		.flatMap((line) => parse(line) ?? [])
		.map(({ id, parentId, message, data, details }) => {
			const parts = Array.isArray(message?.content) ? message.content : [];
			const started = data?.plan && { id: data.plan.id, task: data.task };
			const results = details?.results?.map((result: { id: string }) => result.id) ?? [];
			return { id, parentId, started, results, role: message?.role, text: parts.map(({ text = "" }) => text).join("") };
		});
}

function filesOf(dir: string): Map<string, string | undefined> {
	const names = globSync(dir).length > 0 ? readdirSync(dir).filter((name) => name.endsWith(".txt")) : [];
	return new Map(names.map((name) => [name, readIfThere(join(dir, name))]));
}

function complaintsOf({ stateDir }: Machine): string[] {
	const logs = globSync(join(stateDir, "{supervisor.log,instances/*/agent.log}"));
	return logs.flatMap((file) => readIfThere(file)?.match(/^(\{"level":[56]0.*|\w*Error.*\n +at .*)/gm) ?? []);
}

export function readRemains(machines: Machine[], origins: string[] = []): Remains {
	const records = machines.flatMap(recordsOf);
	const sessionFiles = machines.flatMap(({ stateDir }) => globSync(join(stateDir, "sessions/**/*.jsonl")));
	const directories = [...origins, ...records.map(({ cwd }) => cwd)];
	return {
		records,
		sessions: new Map(sessionFiles.map((file) => [file, entriesOf(file)])),
		directories: new Map(directories.map((dir) => [dir, filesOf(dir)])),
		patches: machines
			.flatMap(({ stateDir }) => globSync(join(stateDir, "workspaces/removed/*/changes.patch")))
			// What a repair saved would hide a removal that saved nothing.
			.filter((patch) => !patch.includes("-before-repair-"))
			.flatMap((file) => readIfThere(file) ?? []),
		complaints: machines.flatMap(complaintsOf),
	};
}
