import { heldBy, type Instance, reachedTotal, whyPaused } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { raiseCommand, totalInWords, UNITS } from "../../protocol/totals.ts";

/** For `status`. */
export const totalFacts = ({ totals = [] }: Instance): [string, string][] =>
	totals.map((total) => [UNITS[total.unit].name, `${totalInWords(total)}, for its whole tree`]);

/** For instances that are paused for one reason, with their addresses. */
export function pauseView(instance: Instance, names: string[]): string {
	const total = reachedTotal(instance);
	const who = oneLine(`${names.join(", ")} ${names.length === 1 ? "is" : "are"} paused`);
	if (!total) return `${who}: ${whyPaused(instance, "")}.`;
	return `${who} at the ${UNITS[total.unit].name}: the tree has spent ${totalInWords(total)}.\n  ${raiseCommand(total, names[0] ?? "")}`;
}

/** For `inbox`: one section for each reason. */
export function pauseViews(paused: Instance[], nameOf: (instance: Instance) => string): string[] {
	const groups = Map.groupBy(paused, (instance) => reachedTotal(instance)?.id ?? String(heldBy(instance)));
	return [...groups.values()].flatMap((group) => (group[0] ? pauseView(group[0], group.map(nameOf)) : []));
}
