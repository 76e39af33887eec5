import { setTimeout as sleep } from "node:timers/promises";
import { type FleetClient, FleetError, type Instance } from "../../client/index.ts";
import { anySignal, Condition } from "../../protocol/condition.ts";
import { KIB } from "../../protocol/limits.ts";
import type { ConversationUpdate, Item, Page } from "../messages.ts";
import { itemOfEntry, updateOfEvent } from "./items.ts";
import { rowOf } from "./rows.ts";

const FIRST_PAGE_BYTES = 32 * KIB;
const EARLIER_PAGE_BYTES = 128 * KIB;
const RETRY_MS = 3_000;

/** Resolves once the updates have left, so a slow page holds back the reading and nothing piles up here. */
type Send = (updates: ConversationUpdate[]) => Promise<void>;

export async function earlierPage(fleet: FleetClient, instance: string, before: string): Promise<Page> {
	let page: Page = { items: [] };
	for await (const update of fleet.conversation(instance, { peek: true, pageBytes: EARLIER_PAGE_BYTES, before })) {
		if (update.kind === "restart") page = { items: [] };
		else if (update.kind === "caught_up") page.earlier = update.earlier;
		else if (update.kind === "entry") page.items.push(...[itemOfEntry(update.entry) ?? []].flat());
	}
	return page;
}

/** Ends when the instance is stopped for good. Reading marks nothing as read, and keeps nothing awake. */
async function sendMessages(fleet: FleetClient, instance: string, send: Send, signal: AbortSignal): Promise<void> {
	let items: Item[] = [];
	const options = { follow: true, peek: true, pageBytes: FIRST_PAGE_BYTES, signal };
	for await (const update of fleet.conversation(instance, options)) {
		if (update.kind === "restart") items = [];
		else if (update.kind === "entry") items.push(...[itemOfEntry(update.entry) ?? []].flat());
		else if (update.kind === "caught_up") await send([{ type: "page", items, earlier: update.earlier }]);
		else {
			const shown = updateOfEvent(update.event);
			if (shown) await send([shown]);
		}
	}
}

/** Keeps one page up to date with an instance, whichever Pi process and session it has, until `signal` aborts. */
export async function followInstance(fleet: FleetClient, address: string, send: Send, signal: AbortSignal) {
	const changed = new Condition();
	let latest: Instance | undefined;
	let session = new AbortController();

	async function persist(work: () => Promise<void>): Promise<void> {
		while (!signal.aborted) {
			await work().catch(async (error) => {
				signal.throwIfAborted();
				await send([{ type: "failure", failure: FleetError.from(error).toFailure() }]);
				await sleep(RETRY_MS, undefined, { signal });
			});
		}
	}

	async function track(): Promise<void> {
		for await (const instance of fleet.track(address, { signal })) {
			// No event says that Pi has swapped its session.
			if (latest && instance.sessionFile !== latest.sessionFile) session.abort();
			latest = instance;
			changed.notify();
			await send([{ type: "instance", instance, row: rowOf(instance) }]);
		}
	}

	async function read(): Promise<void> {
		session = new AbortController();
		const either = anySignal([signal, session.signal]);
		try {
			await sendMessages(fleet, address, send, either);
			const last = latest;
			await changed.until(() => latest !== last && latest?.status === "online", either);
		} catch (error) {
			if (!session.signal.aborted) throw error;
		}
	}

	await Promise.all([persist(track), persist(read)]);
}
