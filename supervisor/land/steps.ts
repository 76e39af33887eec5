// The steps of a landing and a sync: first those that run where the instance is, then those at the origin.
import { FleetError } from "../../protocol/errors.ts";
import { requireFeatures } from "../../protocol/features.ts";
import { LANDING_TASK } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { tagged } from "../../system/process-tags.ts";
import { below } from "../../workspace/git/checkout.ts";
import { applySync, collectWorkToLand, landChanges, planSync, syncHoldings } from "../../workspace/index.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import { endIfSupervisorDies } from "../inside/end-with-supervisor.ts";
import { environmentFor } from "../instance/plan-launch.ts";
import { confineCopies } from "../instance/plan-sandbox.ts";
import { workspaceOf } from "../pull/steps.ts";
import { syncNote } from "./messages.ts";
import { tellModel } from "./tell-model.ts";

type AtWorkspace = "workToLand" | "landingFailed" | "syncHoldings" | "applySync";
type AtOrigin = "landChanges" | "planSync";

export function landStepHandlers({ fleet, client }: Context): HandlersOf<AtWorkspace | AtOrigin> {
	const { registry, paths } = fleet;
	const store = paths.workspaces;

	/** A run's files are half done, and must not change under it. Clones may share one workspace. */
	function idleWorkspaceOf(address: string) {
		const record = workspaceOf(fleet, address);
		const users = registry.all.filter((one) => one.record.workspace?.id === record.workspace.id);
		const busy = users.find((one) => (one.run?.state?.activity ?? "idle") !== "idle" || one.isOpenInTerminal);
		if (busy) throw new FleetError("instance_busy", `${busy.name} is still at work in the files.`);
		return { ...record, users };
	}

	return {
		async workToLand({ instance, keepCommits }, signal) {
			const { workspace, originMachine, cwd, sandbox } = idleWorkspaceOf(instance);
			// An operator on an older release would check the work without a sandbox.
			if (client.machineId)
				requireFeatures({ sandbox: "option:sandbox" }, { sandbox }, client.has, {
					name: "pi-fleet on the machine that was asked",
				});
			const changes = await collectWorkToLand(store, workspace, { ...fleet.transferLimit(signal), keepCommits });
			return { changes, originMachine, subdirectory: below(workspace.root, cwd) ?? "" };
		},

		landingFailed({ instance: address, id, error }) {
			const instance = registry.find(address);
			const failure = { id, task: LANDING_TASK, error, at: new Date().toISOString(), retryable: false };
			if (!instance.record.failures?.some((one) => one.id === id))
				fleet.promptsOf(instance).addFailure({ ...failure, kind: "failed" });
			return {};
		},

		syncHoldings: ({ instance }, signal) => syncHoldings(store, idleWorkspaceOf(instance).workspace, signal),

		async applySync({ instance, plan, ...choices }, signal, pack) {
			const { workspace, users, label } = idleWorkspaceOf(instance);
			const options = { ...fleet.transferLimit(signal), ...choices, label };
			const result = await applySync(store, workspace, plan, pack, options);
			if (!result.commits?.length && result.stat.fileCount === 0) return result;
			const notes = [...result.notes];
			for (const user of users) {
				await tellModel(user, paths, syncNote(result), signal).catch((error) => {
					const message = `${user.name} could not be told of the sync: ${FleetError.from(error).message}`;
					notes.push({ kind: "untold", message: oneLine(message, 1000) });
				});
			}
			await fleet.summaries.measureWork(registry.find(instance));
			return { ...result, notes };
		},

		async landChanges({ changes, isSandboxed, ...choices }, signal, pack) {
			const env = await environmentFor(client.env, () => fleet.config);
			const confine = isSandboxed || !choices.trust ? await confineCopies(env, paths) : undefined;
			const tag = crypto.randomUUID();
			const options = { ...fleet.transferLimit(signal), ...choices, env: tagged(env, tag), confine };
			return landChanges(store, changes, pack, options).finally(endIfSupervisorDies(tag));
		},
		planSync: ({ changes }, signal, pack) => planSync(store, changes, pack, fleet.transferLimit(signal)),
	};
}
