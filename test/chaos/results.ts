// The check of the promise that a background subagent's result arrives once. It imports none of the product's code.
import { jobOf, type Ledger, type Prompt } from "./ledger.ts";
import type { Remains } from "./remains.ts";

/**
 * A copy of a session keeps the ids of its entries, so a result that is in two entries was delivered twice.
 * Only a conversation that is running at the end can be held to have all of its results.
 */
export function* misdelivered({
	ledger,
	records,
	sessions,
	rollCall,
}: Remains & { ledger: Ledger; rollCall: Prompt[] }) {
	const everywhere = [...sessions.values()].flat();
	for (const { token, job } of ledger.prompts) {
		const task = everywhere.find(({ started }) => started?.task === token)?.started?.id;
		if (!task) continue;
		const deliveries = new Set(everywhere.filter(({ results }) => results.includes(task)).map(({ id }) => id));
		if (deliveries.size > 1) yield `the result of ${token} was delivered ${deliveries.size} times`;

		const owner = records.find(({ label, movedTo }) => jobOf(label) === job && !movedTo);
		const entries = sessions.get(owner?.sessionFile ?? "") ?? [];
		const wasStarted = entries.some(
			({ text }) => text.startsWith("Started in the background") && text.includes(`: ${token}\n`),
		);
		const isOwed = wasStarted && rollCall.some((last) => last.job === job);
		if (isOwed && !entries.some(({ results }) => results.includes(task)))
			yield `${job} never got the result of ${token}`;
	}
}
