import { inBatches } from "../../protocol/batches.ts";
import { activeBranch, branchPage } from "../instance/active-branch.ts";
import { withoutUnset } from "../instance/describe.ts";
import { readyAgent } from "../instance/reach.ts";
import type { Context, HandlersOf } from "./context.ts";

/** `status` must answer even when the agent does not. */
const PATIENCE_MS = 1_000;

/** None of these wakes an instance, or keeps one awake. */
export function observeHandlers({
	fleet,
}: Context): HandlersOf<"list" | "watch" | "status" | "track" | "history" | "places" | "markRead"> {
	const { registry } = fleet;
	return {
		list() {
			const hosted = [...registry.hosted].flatMap(({ hasParentHere, ...task }) => (hasParentHere ? [] : task));
			return {
				instances: registry.all.map((instance) => withoutUnset(fleet.describe(instance))),
				warnings: fleet.store.warnings,
				hosted: hosted.length > 0 ? hosted : undefined,
			};
		},

		async *watch(_, signal) {
			for await (const changed of registry.feed.read(() => registry.all, signal)) {
				yield {
					instances: changed.filter(({ removed }) => !removed).map((instance) => fleet.describe(instance)),
					removed: changed.filter(({ removed }) => removed).map(({ record }) => record.id),
				};
			}
		},

		async status({ instance: address, afterRemoval }) {
			if (afterRemoval) await fleet.afterRemovals(registry.find(address), async () => {});
			const instance = registry.find(address);
			const asked = readyAgent(instance)?.call("keptAwakeBy", {}, AbortSignal.timeout(PATIENCE_MS));
			const keptAwakeBy = await asked?.catch(() => ["an agent that is not answering"]);
			return { ...fleet.describe(instance), keptAwakeBy };
		},

		async *track({ instance: address }, signal) {
			const instance = registry.find(address);
			while (!instance.removed) {
				const { record } = instance;
				const state = instance.run?.state;
				yield fleet.describe(instance);
				await instance.changed.until(
					() => instance.removed || instance.record !== record || instance.run?.state !== state,
					signal,
				);
			}
		},

		async *history({ instance: address, markRead, pageBytes, before }) {
			const instance = registry.find(address);
			const page = pageBytes === undefined ? undefined : await branchPage(instance, pageBytes, before);
			const branch = page ?? (await activeBranch(instance));
			const entries = "tree" in branch ? branch.tree.entriesOn(branch.path) : branch.entries;
			if (markRead) fleet.markRead(instance);
			for await (const { batch, last } of inBatches(entries))
				yield { entries: batch, ...(last && { cursor: branch.cursor, earlier: page?.earlier }) };
		},

		markRead({ instance, at }) {
			fleet.markRead(registry.find(instance), at);
			return {};
		},

		async places({ instance: address }) {
			const { path } = await activeBranch(registry.find(address));
			return path.flatMap(({ id, preview, at }) => (preview === undefined ? [] : { entryId: id, text: preview, at }));
		},
	};
}
