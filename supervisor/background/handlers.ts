import { existsSync } from "node:fs";
import { AUTO } from "../../client/placement.ts";
import type { BACKGROUND_API, BackgroundView, ParentRef } from "../../protocol/api/background.ts";
import { FleetError } from "../../protocol/errors.ts";
import { isOverBudget } from "../../protocol/instance.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { inheritedFromCaller } from "../budget/calling-instance.ts";
import { requireRoomForChildren } from "../budget/child-limits.ts";
import type { Context } from "../handlers/context.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import type { Machines } from "../machines/machines.ts";
import { writeConversation } from "./files.ts";
import type { Keeper } from "./keeper.ts";
import type { StoredTask } from "./tasks.ts";

export function backgroundHandlers(
	context: Context & { keeper: Keeper },
	machines: Machines,
): Handlers<typeof BACKGROUND_API> {
	const { fleet, keeper, client } = context;
	const { background: tasks, registry } = fleet;

	/** The Pi that `open` runs is no instance, but has an instance's session. */
	const instanceOf = ({ instance, sessionId }: ParentRef): ManagedInstance | undefined =>
		instance ? registry.get(instance) : registry.all.find(({ record }) => record.sessionId === sessionId);

	function belongsTo(parent: ParentRef, { id, parent: owner, deliveredTo }: StoredTask): boolean {
		if (deliveredTo && deliveredTo !== parent.sessionId) return false;
		const instance = instanceOf(parent);
		if (instance?.record.childCosts?.[id] !== undefined) return true;
		if (!owner.instance) return owner.sessionId === parent.sessionId;
		return !owner.machine && owner.instance === instance?.record.id;
	}

	const own = ({ parent, ids }: { parent: ParentRef; ids: string[] }): StoredTask[] =>
		ids.flatMap((id) => tasks.get(id) ?? []).filter((task) => belongsTo(parent, task));

	/** The instance has moved here, and the keeper's first news of the task has not arrived. */
	const isAwaited = (parent: ParentRef, id: string): boolean =>
		instanceOf(parent)?.record.childCosts?.[id] !== undefined && !tasks.get(id);

	function viewOf(parent: ParentRef, id: string): BackgroundView {
		const [task] = own({ parent, ids: [id] });
		if (!task && isAwaited(parent, id)) return { id, cost: 0, isElsewhere: true, doing: "no news since the move" };
		if (!task) return { id, cost: 0, isForeign: true };
		const patchFile = task.result?.changes?.hasPatch ? tasks.fileOf(id, "patch") : undefined;
		return {
			...tasks.progressOf(task),
			id,
			patchFile,
			isCharged: Boolean(task.parent.instance),
			isElsewhere: !task.plan || task.hasMoved,
		};
	}

	return {
		async startBackground({ parent, plans: asked, forks, conversation, isGuess }) {
			// A request that is sent again finds some of its tasks stored.
			const unstored = () => asked.filter(({ id }) => !tasks.get(id) || (tasks.get(id)?.isGuess && !isGuess));
			for (const { id, cwd, machine, follows } of unstored()) {
				if (machine !== AUTO) machines.named(machine);
				if (follows && !existsSync(tasks.fileOf(follows, "conversation")))
					throw new FleetError("bad_session", "That subagent has left no conversation on this machine.", {
						remedy: "Start a new task, and tell it what it needs to know.",
					});
				if (forks.includes(id)) await writeConversation(tasks.fileOf(id, "start"), cwd, conversation);
			}
			const plans = unstored();
			const instance = instanceOf(parent);
			const inherited = inheritedFromCaller(context, instance?.record.id, parent.sessionId);
			try {
				requireRoomForChildren(
					fleet,
					machines,
					inherited,
					plans.map(({ id }) => id),
				);
				if (instance && isOverBudget(fleet.describe(instance)))
					throw new FleetError("budget_reached", "The budget is used up, so no subagent was started.");
			} catch (error) {
				for (const { id } of plans) if (!tasks.get(id)) tasks.delete(id);
				throw error;
			}
			const { budget: cap, cost = 0 } = instance ? fleet.describe(instance) : {};
			const budget = cap === undefined ? undefined : cap - cost;
			for (const plan of plans) {
				const guess = tasks.get(plan.id);
				const createdAt = new Date().toISOString();
				// The run of a guess holds its plan.
				if (guess?.plan) tasks.update(guess, { plan: Object.assign(guess.plan, plan), createdAt, isGuess });
				const task =
					guess ??
					tasks.add({
						...{ id: plan.id, createdAt, plan, isGuess },
						parent: { ...parent, instance: instance?.record.id },
						inherited: { ...inherited, budget, waitForQuota: instance?.record.waitForQuota },
					});
				if (!isGuess) instance?.update({ childCosts: { ...instance.record.childCosts, [plan.id]: 0 } });
				keeper.run(task, client.env);
			}
			return {};
		},

		async *watchBackground({ parent, ids }, signal) {
			for await (const changed of tasks.feed.read(() => ids, signal)) {
				const views = changed.filter((id) => ids.includes(id)).map((id) => viewOf(parent, id));
				if (views.length > 0) yield views;
			}
		},

		confirmDelivered(request) {
			for (const task of own(request))
				if (task.result && !task.deliveredTo) tasks.update(task, { deliveredTo: request.parent.sessionId });
			return {};
		},

		stopBackground({ parent, ids, reason, abandon }) {
			for (const id of ids.filter((one) => isAwaited(parent, one))) {
				const owner = { ...parent, instance: instanceOf(parent)?.record.id };
				tasks.add({ id, createdAt: new Date().toISOString(), parent: owner });
			}
			for (const task of own({ parent, ids })) tasks[abandon ? "abandon" : "stop"](task, reason);
			return {};
		},

		handOverBackground({ to, ...request }) {
			for (const task of own(request)) tasks.update(task, { parent: { ...task.parent, ...to }, hasMoved: true });
			return {};
		},
	};
}
