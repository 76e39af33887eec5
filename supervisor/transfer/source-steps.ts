// The steps of a transfer that run where the instance is.

import { statSync } from "node:fs";
import { portableArgs, promptText, withoutTrustFlags } from "../../pi/flags.ts";
import { SessionTree } from "../../pi/session/tree.ts";
import { trustsProject } from "../../pi/trust.ts";
import type { Source } from "../../protocol/api/transfer.ts";
import { inBatches } from "../../protocol/batches.ts";
import { requireFeatures } from "../../protocol/features.ts";
import { OPTION_FEATURES, specOf } from "../../protocol/instance-spec.ts";
import type { MovedJob } from "../../protocol/job.ts";
import type { Workspace } from "../../protocol/workspace.ts";
import type { InstanceRecord } from "../../state/record.ts";
import { pack, snapshot, updateProgress } from "../../workspace/index.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import { type ActiveBranch, activeBranch, continuationOf, cutAt } from "../instance/active-branch.ts";
import { realDirectory } from "../instance/plan-launch.ts";

type Leaving = Pick<InstanceRecord, "cwd" | "args" | "cost"> &
	Partial<InstanceRecord> & { branch?: ActiveBranch; job?: MovedJob };

const holds = (workspace: Workspace | undefined, cwd: string) => `${cwd}/`.startsWith(`${workspace?.root}/`);

export function sourceHandlers({ fleet, client }: Context): HandlersOf<"depart" | "pack"> {
	const { registry, paths } = fleet;

	async function read(source: Source): Promise<Leaving> {
		if ("instance" in source) {
			const instance = registry.find(source.instance);
			const active = await activeBranch(instance);
			const job = instance.record.moving && fleet.promptsOf(instance).jobToMove();
			return {
				...instance.record,
				...instance.conversation,
				job,
				branch: source.at ? cutAt(active, source.at) : active,
			};
		}
		const tree = source.session === undefined ? undefined : await SessionTree.read(source.session);
		const branch = tree && { tree, path: tree.pathTo(tree.lastId) };
		return { cwd: realDirectory(source.directory), args: source.args, cost: 0, branch };
	}

	return {
		async *depart({ source, workspace, include, crossing, sameMachine, submodules = false, from }, signal) {
			// The conversation is fixed first. The files may then be ahead of it, but never lack an edit that it reports.
			const { branch, cwd, args, ...leaving } = await read(source);
			requireFeatures(OPTION_FEATURES, leaving, client.has, { name: "pi-fleet on the machine that was asked" });
			if (branch) branch.tree.requireWhole(branch.path);
			const continues = holds(leaving.workspace, cwd) ? leaving.workspace : undefined;
			const manifest = workspace
				? await snapshot(paths.workspaces, cwd, {
						...fleet.transferLimit(signal),
						include,
						continues,
						sameMachine,
						submodules,
						from,
					})
				: undefined;
			if (continues && leaving.moving)
				await updateProgress(paths.workspaces, continues, signal, () => ({ moved: manifest?.files }));
			const carried = crossing
				? portableArgs(withoutTrustFlags(args), promptText)
				: { args: withoutTrustFlags(args), dropped: [] };
			const { id: parent, label, cost, tokens, job, childCosts } = leaving;
			yield {
				departure: {
					...specOf(leaving),
					...{ cwd, parent, label, cost, tokens, job, childCosts, manifest },
					args: carried.args,
					droppedFlags: carried.dropped,
					trusted: trustsProject(cwd, args, client.env ?? process.env),
					originMachine: continues && leaving.originMachine,
					session: branch && {
						version: branch.tree.header.version,
						file: branch.tree.file,
						bytes: statSync(branch.tree.file, { throwIfNoEntry: false })?.size ?? 0,
					},
				},
			};
			if (branch) for await (const { batch } of inBatches(continuationOf(branch))) yield { entries: batch };
		},

		async *pack({ parcel, holdings }, signal) {
			const { estimatedBytes, chunks } = await pack(paths.workspaces, parcel, holdings, fleet.transferLimit(signal));
			for await (const chunk of chunks) yield { pack: chunk, estimatedBytes };
		},
	};
}
