// The steps of `gc` that run on the machine that is cleaned.
import type { References } from "../../protocol/api/gc.ts";
import { diskUse } from "../../system/disk-use.ts";
import { collectGarbage } from "../../workspace/index.ts";
import { isOlder } from "../../workspace/store/delete-expired.ts";
import { readProgressIn } from "../../workspace/store/progress.ts";
import { inStore, namesIn } from "../../workspace/store/store.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";

/** A ledger is written before the instance that it is for exists. */
const NEW_LEDGER_MS = 60 * 60 * 1000;

export function gcSteps({ fleet }: Context): HandlersOf<"listWorkspaces" | "references" | "collectGarbage"> {
	const { registry, totals } = fleet;
	const store = fleet.paths.workspaces;

	function whyKept(instance: ManagedInstance, hasLanded: boolean): string | undefined {
		const { work, reason, movedTo, activity, failures } = fleet.describe(instance);
		if (movedTo) return `the old address of ${movedTo}, which \`rm\` removes`;
		// One that is waking for a prompt, or is about to restart after a crash, has no activity yet.
		if ((!instance.atRest && activity !== "idle") || instance.isOpenInTerminal) return "at work";
		if (!work) return "its files cannot be read";
		if (work.fileCount > 0 && !work.pulled) return "has work that is not pulled";
		if (failures?.length) return "has a failure that nobody has read";
		if (hasLanded) return undefined;
		if (work.fileCount === 0) return "has landed no work";
		return instance.atRest && reason === "by request" ? undefined : "pulled, but neither landed nor stopped";
	}

	function references(except: string[]): References {
		const records = registry.all.map(({ record }) => record).filter(({ id }) => !except.includes(id));
		return {
			origins: records.flatMap(({ workspace }) => workspace?.origin.id ?? []),
			totals: [...records, ...fleet.requesters].flatMap((one) => one.totals ?? []).map(({ id }) => id),
		};
	}

	return {
		async listWorkspaces(_, signal) {
			const listed = [];
			for (const id of await namesIn(inStore(store, "worktrees"))) {
				const home = inStore(store, "worktrees", id);
				const users = registry.all.filter(({ record }) => record.workspace?.id === id);
				const bytes = (await diskUse(home, signal)) + (await diskUse(inStore(store, "outboxes", id), signal));
				const [first] = users;
				if (first) await fleet.summaries.measureWork(first);
				else listed.push({ kind: "workspace", name: home, bytes, kept: "no instance has it, so it may hold work" });
				const hasLanded = (await readProgressIn(home).catch(() => undefined))?.landed ?? false;
				const kept = users.map((user) => whyKept(user, hasLanded)).find(Boolean);
				for (const { record } of users) {
					const share = record === first?.record ? bytes : 0;
					listed.push({ kind: "workspace", name: record.label, instance: record.id, bytes: share, kept });
				}
			}
			return listed;
		},

		references: ({ except }) => references(except),

		async collectGarbage({ references: inFleet, except, ...choices }, signal) {
			const gone = registry.all.flatMap(({ record }) => (except.includes(record.id) && record.workspace?.id) || []);
			const origins = inFleet?.origins.concat(references(except).origins);
			const found = await collectGarbage(store, { ...choices, origins, except: gone, signal });
			for (const file of inFleet ? totals.unused(inFleet.totals) : []) {
				const [bytes, isOld] = [await diskUse(file.path, signal), await isOlder(file.path, NEW_LEDGER_MS)];
				if (references(except).totals.includes(file.ref.id)) continue;
				if (isOld && !choices.dryRun) totals.delete(file);
				found.push({ kind: "ledger", name: file.ref.id, bytes, kept: isOld ? undefined : "used in the last hour" });
			}
			return found;
		},
	};
}
