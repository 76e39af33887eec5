import { heldBy, type Instance, isPaused } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { isReached, raiseCommand, type Total, totalInWords, UNITS } from "../../protocol/totals.ts";

const reachedTotal = ({ totals }: Instance): Total | undefined => totals?.findLast(isReached);

/** How a total holds the instance up, on one line. `name` is its address. */
export function whyPaused(instance: Instance, name: string): string | undefined {
	const total = reachedTotal(instance);
	if (total) return `${UNITS[total.unit].name} reached: ${raiseCommand(total, name)}`;
	if (isPaused(instance)) return oneLine(`the rest of its total is on ${heldBy(instance).join(", ")}, out of reach`);
	return undefined;
}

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
