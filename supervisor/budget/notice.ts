import type { Instance } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { isReached, raiseCommand, totalInWords, UNITS } from "../../protocol/totals.ts";

/**
 * The notifications for the instance's totals that are reached. `told` keeps the limits that were announced under the
 * id of the total, so the other instances of the tree announce nothing.
 */
export function newsOfTotals(instance: Instance, told: Map<string, string[]>) {
	const name = `${instance.machine}:${instance.label}`;
	return (instance.totals ?? []).filter(isReached).flatMap((total) => {
		const key = `limit ${total.limit}`;
		const before = told.get(total.id) ?? [];
		if (before.includes(key)) return [];
		told.set(total.id, [...before, key]);
		const what = `reached the ${UNITS[total.unit].name} of its tree, ${totalInWords(total)}, and the tree is paused`;
		const summary = oneLine(`${name} ${what}. To carry on: ${raiseCommand(total, name)}`);
		return { key, event: "budget" as const, summary, instance };
	});
}
