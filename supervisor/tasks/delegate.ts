// The parent's side of a task on another machine. It sends the files, and passes on what comes back.

import type { TASK_API } from "../../protocol/api/tasks.ts";
import { anySignal } from "../../protocol/condition.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { pack, snapshot } from "../../workspace/index.ts";
import { callingInstance } from "../budget/calling-instance.ts";
import type { Context } from "../handlers/context.ts";
import type { Sites } from "../transfer/site.ts";

export function delegateHandlers(context: Context, sites: Sites): Handlers<typeof TASK_API> {
	const { fleet, client } = context;
	const store = fleet.paths.workspaces;
	return {
		async *delegate({ machine, directory, ...task }, owner) {
			fleet.openTasks.refuseIfEnding(fleet.machine);
			const over = new AbortController();
			const signal = anySignal([owner, over.signal]);
			const limit = fleet.transferLimit(signal);
			try {
				const { endpoint } = await sites.named(machine, signal);
				await endpoint.call("preflight", { model: task.child.model }, signal);
				const manifest = await snapshot(store, directory, { ...limit, submodules: endpoint.has("submodules") });
				const holdings = await endpoint.call("holdings", { manifest }, signal);
				const { chunks } = await pack(store, manifest.parcel, holdings, limit);
				const caller = callingInstance(context);
				const requester = caller?.totals && caller;
				let isSupplied = false;
				const updates = endpoint.stream("runTask", { ...task, manifest, requester }, signal);
				const stop = () => endpoint.call("stopTask", { id: task.id }, signal);
				const controls = { stop, delivered: client.delivered };
				for await (const update of fleet.openTasks.carry(updates, fleet.machine, controls)) {
					if (!isSupplied)
						endpoint.upload("supplyTask", { id: task.id }, chunks, signal).catch((why) => over.abort(why));
					isSupplied = true;
					// The other machine has no say in where its patch is to be applied.
					if ("copyOf" in update) yield { copyOf: manifest.root };
					else if (!("ready" in update)) yield update;
				}
			} finally {
				over.abort();
			}
		},

		answerDelegated: async ({ machine, ...answer }, signal) =>
			(await sites.named(machine, signal)).endpoint.call("answerTask", answer, signal),

		recall: async ({ id, machine }, signal) =>
			(await sites.named(machine, signal)).endpoint.call("stopTask", { id }, signal),
	};
}
