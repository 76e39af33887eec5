import { linkSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { FleetError, messageOf } from "../protocol/errors.ts";
import { parseJson } from "../protocol/lines.ts";
import { plural } from "../protocol/text.ts";
import { namesIn, readText, writeJson } from "../system/files.ts";
import { FORMAT_VERSION } from "./format.ts";
import type { StatePaths } from "./paths.ts";
import { InstanceRecord } from "./record.ts";

const RETRY_MS = 2_000;
const Versioned = z.object({ formatVersion: z.number() });

const copyPath = (paths: StatePaths, id: string) => join(paths.instance(id), "record.json");

export type Loaded = { records: InstanceRecord[]; damaged: string[]; indexIsCurrent: boolean };

/** Reads both copies of every record, and changes nothing. */
export function loadRecords(paths: StatePaths): Loaded {
	const records = new Map<string, InstanceRecord>();
	const damaged = new Set<string>();

	function take(value: unknown, file: string): void {
		const version = Versioned.safeParse(value).data?.formatVersion ?? 0;
		if (version > FORMAT_VERSION) {
			throw new FleetError(
				"state_too_new",
				`${file} has format ${version}, and this pi-fleet reads up to ${FORMAT_VERSION}.`,
			);
		}
		const record = InstanceRecord.safeParse(value).data;
		if (!record) damaged.add(file);
		// Keeping the first of two equal copies lets the second be collected at once.
		else if (JSON.stringify(record) !== JSON.stringify(records.get(record.id))) records.set(record.id, record);
	}

	const index = parseJson(readText(paths.index) ?? "[]");
	if (Array.isArray(index)) for (const value of index) take(value, paths.index);
	else damaged.add(paths.index);
	const indexed = [...records.values()];

	// An instance's own copy is written first, so it is never the older of the two.
	for (const id of namesIn(paths.instances)) {
		const text = readText(copyPath(paths, id));
		if (text !== undefined) take(parseJson(text), copyPath(paths, id));
	}
	const all = [...records.values()].sort((a, b) => a.createdAt.localeCompare(b.createdAt));
	const indexIsCurrent = damaged.size === 0 && all.every((record, at) => record === indexed[at]);
	return { records: all, damaged: [...damaged], indexIsCurrent };
}

/** Keeps instances.json and each instance's copy of its record. What the disk refuses is kept in memory and retried. */
export class RecordStore {
	readonly #paths: StatePaths;
	readonly #warn: (message: string) => void;
	readonly #records: Map<string, InstanceRecord>;
	readonly #unsaved = new Set<string>();
	/** Damaged files that must be kept under another name before anything replaces them. */
	readonly #damaged: string[];
	readonly #recoveries: string[] = [];
	#indexIsCurrent: boolean;
	#writeFailure: string | undefined;
	#soon: NodeJS.Immediate | undefined;
	#retry: NodeJS.Timeout | undefined;

	constructor(paths: StatePaths, { records, damaged, indexIsCurrent }: Loaded, warn: (message: string) => void) {
		this.#paths = paths;
		this.#warn = warn;
		this.#records = new Map(records.map((record) => [record.id, record]));
		this.#damaged = damaged;
		this.#indexIsCurrent = indexIsCurrent;
		for (const { id } of records) if (damaged.includes(copyPath(paths, id))) this.#unsaved.add(id);
		this.flush();
	}

	get warnings(): string[] {
		return this.#writeFailure ? [...this.#recoveries, this.#writeFailure] : this.#recoveries;
	}

	/** For a change that must not go ahead unrecorded. Throws if the disk refuses. */
	saveOrThrow(record: InstanceRecord): void {
		writeJson(copyPath(this.#paths, record.id), record);
		this.#records.set(record.id, record);
		this.#indexSoon();
	}

	/** The record is durable on return, if the disk allows. instances.json follows, once for all changes of this tick. */
	save(record: InstanceRecord): void {
		this.#records.set(record.id, record);
		this.#unsaved.add(record.id);
		this.#attempt(() => this.#writeCopies());
		this.#indexSoon();
	}

	/** For a change that is not worth rewriting instances.json, or waiting for the disk. */
	saveLightly(record: InstanceRecord): void {
		this.#records.set(record.id, record);
		this.#attempt(() => writeJson(copyPath(this.#paths, record.id), record, { durable: false }));
	}

	remove(id: string): void {
		this.#records.delete(id);
		this.#unsaved.delete(id);
		this.#indexIsCurrent = false;
		rmSync(this.#paths.instance(id), { recursive: true, force: true });
		this.flush();
	}

	flush(): void {
		clearImmediate(this.#soon);
		this.#soon = undefined;
		this.#attempt(() => {
			this.#setDamagedAside();
			this.#writeCopies();
			if (!this.#indexIsCurrent) writeJson(this.#paths.index, [...this.#records.values()]);
			this.#indexIsCurrent = true;
			this.#writeFailure = undefined;
		});
	}

	#indexSoon(): void {
		this.#indexIsCurrent = false;
		this.#soon ??= setImmediate(() => this.flush());
	}

	#writeCopies(): void {
		for (const id of this.#unsaved) {
			writeJson(copyPath(this.#paths, id), this.#records.get(id));
			this.#unsaved.delete(id);
		}
	}

	#setDamagedAside(): void {
		for (const file of [...this.#damaged]) {
			const kept = `${file}.damaged-${Date.now()}`;
			// A hard link, unlike a copy, also works on a full disk.
			linkSync(file, kept);
			this.#damaged.shift();
			const message = `${file} was damaged and is kept as ${kept}. Recovered ${plural(this.#records.size, "instance")}.`;
			this.#recoveries.push(message);
			this.#warn(message);
		}
	}

	#attempt(write: () => void): void {
		try {
			write();
		} catch (error) {
			const message = `${messageOf(error)}. The records are kept in memory until the disk takes them.`;
			if (!this.#writeFailure) this.#warn(message);
			this.#writeFailure = message;
			clearTimeout(this.#retry);
			this.#retry = setTimeout(() => this.flush(), RETRY_MS).unref();
		}
	}
}
