import type { Instance } from "../../../protocol/instance.ts";
import { familyRows, lineage, parentsOf, type Row } from "../../views/family.ts";

/** Few ranks, so that rows do not change places with every turn. */
function rankOf({ questions, unread, failures, status, unreachableSince }: Instance): number {
	if (questions?.length && !unreachableSince) return 0;
	return unread || failures || status !== "stopped" ? 1 : 2;
}

/** Children under their parents, and the families that need a person first. Otherwise, oldest first. */
export function arrange(instances: Instance[]): Row[] {
	const parents = parentsOf(instances, ({ parent }) => parent);
	const ranks = new Map<Instance, number>();
	for (const instance of instances) {
		const rank = rankOf(instance);
		for (const one of lineage(instance, parents)) {
			if ((ranks.get(one) ?? Number.POSITIVE_INFINITY) <= rank) break;
			ranks.set(one, rank);
		}
	}

	const sorted = instances.toSorted(
		(a, b) => (ranks.get(a) ?? 0) - (ranks.get(b) ?? 0) || Date.parse(a.createdAt) - Date.parse(b.createdAt),
	);
	return familyRows(sorted, parents);
}
