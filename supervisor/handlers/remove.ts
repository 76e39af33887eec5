import { dirname } from "node:path";
import type { Removed } from "../../protocol/api/instances.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { RemovalProof, SavedWork } from "../../protocol/pull.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Workspace } from "../../protocol/workspace.ts";
import { below } from "../../workspace/git/checkout.ts";
import { checkRemoval, removeWorkspace, saveWorkspace } from "../../workspace/index.ts";
import { endCommandsOf } from "../inside/command.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { readyAgent } from "../instance/reach.ts";
import type { Context, HandlersOf } from "./context.ts";

/** `dependents` are the instances on other machines that were copied from this one's workspace. */
type Request = { instance: string; force: boolean; proof?: RemovalProof; dependents?: string[] };

export function removeHandlers({ fleet, client }: Context): HandlersOf<"remove" | "removeProven" | "checkRemoval"> {
	const { registry } = fleet;
	const store = fleet.paths.workspaces;

	/** They would lose their folder, or the place that their work is pulled to. */
	function refuseDependents(instance: ManagedInstance, { root }: Workspace, elsewhere: string[] = []): void {
		const isInside = (path: string | undefined) => path !== undefined && below(dirname(root), path) !== undefined;
		const here = registry.all.filter((other) => {
			const { movedTo, originMachine, workspace } = other.record;
			if (other === instance || movedTo || fleet.background.isChildOf(other, instance)) return false;
			return isInside(other.conversation.cwd) || (!originMachine && isInside(workspace?.origin.root));
		});
		const names = [...here.map(({ name }) => name), ...elsewhere.map((address) => `"${oneLine(address)}"`)];
		if (names.length === 0) return;
		const message = `The workspace of ${instance.name} is in use by instances that work in it or were copied from it: ${names.join(", ")}.`;
		throw new FleetError("workspace_in_use", message);
	}

	async function check({ instance: address, proof, dependents }: Omit<Request, "force">, signal: AbortSignal) {
		const instance = registry.find(address);
		const { workspace, label, moving } = instance.record;
		if (moving || instance.isOpenInTerminal) instance.requireHere();
		if (workspace && !fleet.sharesWorkspace(instance)) {
			refuseDependents(instance, workspace, dependents);
			await checkRemoval(store, workspace, { ...fleet.transferLimit(signal), label, proof });
		}
		return {};
	}

	async function remove(
		{ instance: address, force, proof, dependents }: Request,
		signal: AbortSignal,
	): Promise<Removed> {
		const instance = registry.find(address);
		const { workspace, label, reason, detail } = instance.record;
		const removal = { ...fleet.transferLimit(signal), label, proof, force };
		if (!force) await check({ instance: address, proof, dependents }, signal);

		async function clearWorkspace(): Promise<SavedWork> {
			if (!workspace) return { notes: [] };
			if (fleet.sharesWorkspace(instance))
				return saveWorkspace(store, workspace, { ...removal, parts: "patch" }).catch((error) => ({
					notes: [`Its workspace stays for the others in it. No patch was saved: ${FleetError.from(error).message}`],
				}));
			if (!force) refuseDependents(instance, workspace, dependents);
			await fleet.endSetupProcesses(workspace);
			return removeWorkspace(store, workspace, removal);
		}

		fleet.background.followMove(instance);
		const wasRunning = !instance.atRest;
		if (!force && readyAgent(instance)) {
			const obstacles = await instance.retire("by request", undefined, signal);
			if (obstacles.length > 0)
				throw new FleetError("still_running", `${instance.name} has ${obstacles.join(" and ")}.`);
		}
		return fleet.afterRemovals(instance, async () => {
			// A move may have begun since the check, and would lose the files that it is sending.
			if (!force && instance.record.moving) instance.requireHere();
			// A request that was waiting to wake it may get in first.
			while (!instance.atRest) await instance.stop("by request");
			// Nothing wakes an instance that was stopped by request, so no Pi writes to the files from here on.
			if (instance.record.reason !== "moved") instance.update({ reason: "by request" });
			await endCommandsOf(instance.record.id);
			const childNotes = await fleet.background.stopChildrenOf(instance, "Its parent was removed.");
			const saved = await clearWorkspace().catch(async (error) => {
				if (wasRunning)
					await instance
						.start(client.env)
						.catch((err) => fleet.log.warn({ err }, "could not restart after a refused rm"));
				else instance.update({ reason, detail });
				throw error;
			});
			while (!instance.atRest) await instance.stop("by request");
			fleet.forget(instance);
			return { ...fleet.describe(instance), ...saved, notes: [...saved.notes, ...childNotes] };
		});
	}

	return {
		remove,
		checkRemoval: check,
		removeProven: (request, signal) => remove({ ...request, force: false }, signal),
	};
}
