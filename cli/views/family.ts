import { type Instance, isPaused, type RunningTask } from "../../protocol/instance.ts";

/** `branch` is the part of the family tree that is drawn before the label. A task's row only looks like an instance's. */
export type Row = { instance: Instance; branch: string; isTask?: boolean };

const MAX_BRANCH_LENGTH = 8;

/** A foreground subagent, with the fields that the columns read. */
export function taskRow(
	{ agent, task, status, model, machine, doing, cost, startedAt }: RunningTask,
	parent?: Instance,
): Omit<Row, "branch"> {
	const instance: Instance = {
		...{ id: "-", address: "-", label: agent, task, model, cost, createdAt: startedAt },
		machine: machine ?? parent?.machine ?? "",
		// It may work in a copy, so its parent's directory could be untrue.
		cwd: "-",
		status: "online",
		activity: "working",
		unreachableSince: parent?.unreachableSince,
		doing:
			[parent ? "subagent" : "hosted subagent", machine && `on ${machine}`, status === "queued" && status]
				.filter(Boolean)
				.join(" ") + (doing ? `: ${doing}` : ""),
		...(parent && isPaused(parent) && { activity: "waiting", detail: "subagent, paused with its parent" }),
	};
	return { instance, isTask: true };
}

/** The parent of each instance that has one among `instances`. */
export function parentsOf(
	instances: Instance[],
	parentIdOf: (instance: Instance) => string | undefined,
): Map<Instance, Instance> {
	const byId = new Map(instances.map((instance) => [instance.id, instance]));
	const parents = new Map<Instance, Instance>();
	for (const instance of instances) {
		const parent = byId.get(parentIdOf(instance) ?? "");
		// Another machine's records could name each other as parents.
		if (parent && !lineage(parent, parents).some((one) => one === instance)) parents.set(instance, parent);
	}
	return parents;
}

export function* lineage(instance: Instance, parents: Map<Instance, Instance>): Generator<Instance> {
	for (let one: Instance | undefined = instance; one; one = parents.get(one)) yield one;
}

/** Each instance, then its foreground subagents, then its children. Siblings keep their order. */
export function familyRows(instances: Instance[], parents: Map<Instance, Instance>): Row[] {
	const children = Map.groupBy(instances, (instance) => parents.get(instance));
	const rows: Row[] = [];
	function addChildren(parent: Instance | undefined, indent: string): void {
		const siblings = [
			...(parent?.tasks ?? []).map((task) => taskRow(task, parent)),
			...(children.get(parent) ?? []).map((instance) => ({ instance })),
		];
		for (const row of siblings) {
			const [twig, trunk] = !parent ? ["", ""] : row === siblings.at(-1) ? ["└ ", "  "] : ["├ ", "│ "];
			rows.push({ ...row, branch: indent + twig });
			addChildren(row.instance, (indent + trunk).slice(0, MAX_BRANCH_LENGTH));
		}
	}
	addChildren(undefined, "");
	return rows;
}
