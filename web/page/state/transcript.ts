import { signal } from "@preact/signals";
import type { Instance } from "../../../client/index.ts";
import type { Failure } from "../../../protocol/errors.ts";
import type { Block, ConversationUpdate, Item, Page, Row, ToolResult } from "../../messages.ts";

/** An item, with the results of its tool calls by their ids. */
export type Entry = { key: string; item: Exclude<Item, ToolResult>; results: Record<string, ToolResult> };
export type DraftBlock = { type: Block["type"]; text: string };

let lastKey = 0;

function addTo(entries: Entry[], item: Item): Entry[] {
	if (item.kind !== "result") {
		entries.push({ key: item.entryId ?? `live ${++lastKey}`, item, results: {} });
		return entries;
	}
	const at = entries.findLastIndex(
		({ item: one }) => one.kind === "assistant" && one.blocks.some((call) => "id" in call && call.id === item.callId),
	);
	const entry = entries[at];
	if (entry) entries[at] = { ...entry, results: { ...entry.results, [item.callId]: item } };
	return entries;
}

/** What the page knows of one instance and its conversation. */
export class Transcript {
	readonly status = signal<{ instance: Instance; row: Row } | undefined>(undefined);
	readonly entries = signal<Entry[] | undefined>(undefined);
	/** The answer that is being written. */
	readonly draft = signal<DraftBlock[]>([]);
	readonly steering = signal<string[]>([]);
	/** Names the page before the first entry, if there is one. */
	readonly earlier = signal<string | undefined>(undefined);
	readonly failure = signal<Failure | undefined>(undefined);

	apply(update: ConversationUpdate): void {
		switch (update.type) {
			case "instance":
				this.status.value = update;
				this.failure.value = undefined;
				break;
			case "failure":
				this.failure.value = update.failure;
				break;
			case "steering":
				this.steering.value = update.texts;
				break;
			case "page":
				this.#replaceEnd(update);
				break;
			case "item":
				this.entries.value = addTo([...(this.entries.value ?? [])], update.item);
				if (update.item.kind === "assistant") this.draft.value = [];
				break;
			case "delta": {
				const blocks = [...this.draft.value];
				blocks[update.index] = { type: update.block, text: (blocks[update.index]?.text ?? "") + update.text };
				this.draft.value = blocks;
			}
		}
	}

	/** Ignores a page that no longer adjoins the first entry. */
	addEarlier(before: string, { items, earlier }: Page): void {
		if (this.earlier.value !== before) return;
		this.entries.value = [...items.reduce(addTo, []), ...(this.entries.value ?? [])];
		this.earlier.value = earlier;
	}

	/** Earlier entries stay only if the page begins among them, so there is never a gap. */
	#replaceEnd({ items, earlier }: Page): void {
		const known = this.entries.value ?? [];
		const at = earlier ? known.findIndex(({ key }) => key === items[0]?.entryId) : -1;
		this.entries.value = items.reduce(addTo, known.slice(0, Math.max(at, 0)));
		if (at < 0) this.earlier.value = earlier;
		this.draft.value = [];
		this.steering.value = [];
		this.failure.value = undefined;
	}
}
