// The steps of a diff, a pull and a removal: first those that run where the instance is, then those at the origin.
import { FleetError } from "../../protocol/errors.ts";
import { isFailedLanding } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import {
	applyChanges,
	briefRemoval,
	collectChanges,
	diff,
	findWork,
	markPulled,
	originHoldings,
	undoPull,
	updateProgress,
} from "../../workspace/index.ts";
import { bypassFlags } from "../../workspace/receive/missing-filter.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";

type AtWorkspace = "diff" | "changes" | "markPulled" | "workLine" | "briefRemoval";
type AtOrigin = "originHoldings" | "applyChanges" | "undoPull" | "findWork";

export function workspaceOf(fleet: Context["fleet"], address: string) {
	const { record, name } = fleet.registry.find(address);
	if (record.workspace) return { ...record, workspace: record.workspace };
	throw new FleetError("no_workspace", `${name} works directly in ${record.cwd}, not in a copy.`);
}

export function pullHandlers({ fleet }: Context): HandlersOf<AtWorkspace | AtOrigin> {
	const store = fleet.paths.workspaces;

	return {
		async *diff({ instance }, signal) {
			const { stat, notes, filters, patch } = await diff(
				store,
				workspaceOf(fleet, instance).workspace,
				fleet.transferLimit(signal),
			);
			const message = oneLine(
				`The patch holds filtered files as they are on disk. Apply it with: git ${bypassFlags(filters)}apply`,
				2000,
			);
			yield { stat, notes: filters.length > 0 ? [...notes, { kind: "filter", message }] : notes };
			for await (const chunk of patch) yield { patch: chunk };
		},

		async changes({ instance, ...choices }, signal) {
			const { workspace, originMachine } = workspaceOf(fleet, instance);
			return {
				changes: await collectChanges(store, workspace, { ...fleet.transferLimit(signal), ...choices }),
				originMachine,
			};
		},

		async markPulled({ instance, pulled, into, landed }, signal) {
			await markPulled(store, workspaceOf(fleet, instance).workspace, pulled, signal, { into, landed });
			if (!into) fleet.promptsOf(fleet.registry.find(instance)).markFailuresRead(isFailedLanding);
			return {};
		},

		workLine({ instance }) {
			const { workspace, originMachine } = workspaceOf(fleet, instance);
			return { work: { origin: workspace.origin, line: workspace.line }, root: workspace.root, originMachine };
		},

		async briefRemoval({ instance }, signal) {
			const { workspace, movedTo, movedToId } = workspaceOf(fleet, instance);
			// A move by a released supervisor recorded neither of the two. It took the latest snapshot.
			if (movedTo && !movedToId)
				await updateProgress(store, workspace, signal, ({ moved, latest }) => ({ moved: moved ?? latest }));
			const brief = await briefRemoval(store, workspace, fleet.transferLimit(signal));
			return { ...brief, leftWithInstance: brief.leftWithInstance && movedTo !== undefined };
		},

		originHoldings: ({ changes, into }, signal) => originHoldings(store, changes, signal, into),
		applyChanges: ({ changes, ...choices }, signal, pack) =>
			applyChanges(store, changes, pack, { ...fleet.transferLimit(signal), ...choices }),
		undoPull: ({ work, ...choices }, signal) => undoPull(store, work, { ...choices, signal }),
		findWork: ({ changes, into }, signal, pack) =>
			findWork(store, changes, pack, { ...fleet.transferLimit(signal), into }),
	};
}
