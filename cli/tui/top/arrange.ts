import type { Instance } from "../../../protocol/instance.ts";

/** `branch` is the part of the family tree that is drawn before the label. */
export type Row = { instance: Instance; branch: string };

const MAX_BRANCH_LENGTH = 8;

/** Few ranks, so that rows do not change places with every turn. */
function rankOf({ questions, unread, failures, status, unreachableSince }: Instance): number {
	if (questions?.length && !unreachableSince) return 0;
	return unread || failures || status !== "stopped" ? 1 : 2;
}

/** Children under their parents, and the families that need a person first. Otherwise, oldest first. */
export function arrange(instances: Instance[]): Row[] {
	const byId = new Map(instances.map((instance) => [instance.id, instance]));
	const parents = new Map<Instance, Instance>();
	function* lineage(instance: Instance): Generator<Instance> {
		for (let one: Instance | undefined = instance; one; one = parents.get(one)) yield one;
	}

	const ranks = new Map<Instance, number>();
	for (const instance of instances) {
		const parent = instance.parent === undefined ? undefined : byId.get(instance.parent);
		// Another machine's records could name each other as parents.
		if (parent && !lineage(parent).some((one) => one === instance)) parents.set(instance, parent);
	}
	for (const instance of instances) {
		const rank = rankOf(instance);
		for (const one of lineage(instance)) {
			if ((ranks.get(one) ?? Number.POSITIVE_INFINITY) <= rank) break;
			ranks.set(one, rank);
		}
	}

	const sorted = instances.toSorted(
		(a, b) => (ranks.get(a) ?? 0) - (ranks.get(b) ?? 0) || Date.parse(a.createdAt) - Date.parse(b.createdAt),
	);
	const children = Map.groupBy(sorted, (instance) => parents.get(instance));
	const rows: Row[] = [];
	function addChildren(parent: Instance | undefined, indent: string): void {
		const siblings = children.get(parent) ?? [];
		for (const instance of siblings) {
			const [twig, trunk] = !parent ? ["", ""] : instance === siblings.at(-1) ? ["└ ", "  "] : ["├ ", "│ "];
			rows.push({ instance, branch: indent + twig });
			addChildren(instance, (indent + trunk).slice(0, MAX_BRANCH_LENGTH));
		}
	}
	addChildren(undefined, "");
	return rows;
}
