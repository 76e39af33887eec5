import { FleetError } from "../../protocol/errors.ts";
import { parseJson } from "../../protocol/lines.ts";
import { oneLine } from "../../protocol/text.ts";
import { textOf, toolCallsOf } from "../messages.ts";
import { Entry, type Header, readHeader, sessionLines } from "./read.ts";

const PREVIEW_LENGTH = 200;
/** Anything shorter is more likely meant as a position in the list. */
const MIN_PREFIX_LENGTH = 4;

/** What we keep in memory about an entry. Its text stays on disk, unless it came from a live Pi. */
export type Node = {
	id: string;
	parentId: string | undefined;
	source: { line: number } | { json: string };
	at?: string;
	role?: string;
	/** The start of a user's message. */
	preview?: string;
	calls?: { id?: string; name?: string }[];
	answers?: string;
};

/** The shape of a session, from which any branch can be streamed in bounded memory. */
export class SessionTree {
	readonly file: string;
	readonly header: Header;
	readonly #nodes = new Map<string, Node>();
	#firstDamagedLine: number | undefined;
	#last: Node | undefined;

	/** Lines that are not entries are skipped, as Pi skips them. */
	static async read(file: string): Promise<SessionTree> {
		const tree = new SessionTree(file, await readHeader(file));
		for await (const { number, json } of sessionLines(file)) {
			const entry = Entry.safeParse(parseJson(json)).data;
			if (!entry) tree.#firstDamagedLine ??= number;
			else if (entry.type !== "session") tree.#add(entry, { line: number });
		}
		return tree;
	}

	/** For a session that Pi has not saved yet. */
	static empty(file: string): SessionTree {
		return new SessionTree(file, { type: "session", version: 3 });
	}

	private constructor(file: string, header: Header) {
		this.file = file;
		this.header = header;
	}

	get lastId(): string | undefined {
		return this.#last?.id;
	}

	addLive(json: string): void {
		const entry = Entry.safeParse(parseJson(json)).data;
		if (entry) this.#add(entry, { json });
	}

	/** Any entry by its id, or a user's message by a prefix that no other has. */
	find(id: string): Node {
		const [node, another] = this.#nodes.has(id)
			? [this.#nodes.get(id)]
			: this.#nodes
					.values()
					.filter((found) => found.role === "user" && id.length >= MIN_PREFIX_LENGTH && found.id.startsWith(id));
		if (node && !another) return node;
		throw new FleetError(
			"unknown_entry",
			`The session has ${another ? "more than one" : "no"} entry "${oneLine(id)}".`,
		);
	}

	/** From the root down to `leafId`, or as far up as a damaged file allows. */
	pathTo(leafId: string | undefined): Node[] {
		const path = new Set<Node>();
		for (
			let node = this.#nodes.get(leafId ?? "");
			node && !path.has(node);
			node = this.#nodes.get(node.parentId ?? "")
		) {
			path.add(node);
		}
		return [...path].reverse();
	}

	/** Pi would load a broken path without a word, and the model would have forgotten all before the break. */
	requireWhole(path: readonly Node[]): void {
		if (!path[0]?.parentId) return;
		const where = this.#firstDamagedLine ? `Line ${this.#firstDamagedLine} of` : `Entry ${path[0].parentId} of`;
		throw new FleetError(
			"bad_session",
			`${where} ${this.file} is damaged or missing, which cuts off the history before it.`,
			{
				remedy: "Repair it in a copy of the file, and continue the copy with `pi-fleet spawn --session`.",
			},
		);
	}

	/** The JSON text of each entry on `path`. A parent is always written before its children. */
	async *entriesOn(path: readonly Node[]): AsyncGenerator<string> {
		const wanted = new Set(path.flatMap(({ source }) => ("line" in source ? source.line : [])));
		if (wanted.size > 0) {
			for await (const { number, json } of sessionLines(this.file)) {
				if (wanted.delete(number)) yield json;
				if (wanted.size === 0) break;
			}
		}
		for (const { source } of path) if ("json" in source) yield source.json;
	}

	all(): Node[] {
		return [...this.#nodes.values()];
	}

	#add({ id, parentId, timestamp, message }: Entry, source: Node["source"]): void {
		// Version 1 has no ids: each entry follows the one before.
		const node: Node = id
			? { id, parentId: parentId ?? undefined, source }
			: { id: `entry-${this.#nodes.size + 1}`, parentId: this.lastId, source };
		node.at = timestamp;
		node.role = message?.role;
		node.answers = message?.toolCallId;
		if (message?.role === "user") node.preview = structuredClone(textOf(message).slice(0, PREVIEW_LENGTH));
		// Pi leaves a failed or aborted message out of the context, calls and all.
		if (message?.role === "assistant" && message.stopReason !== "error" && message.stopReason !== "aborted") {
			node.calls = toolCallsOf(message).map((call) => ({ id: call.id, name: call.name }));
		}
		this.#nodes.set(node.id, node);
		this.#last = node;
	}
}
