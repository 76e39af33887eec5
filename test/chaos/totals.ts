// The check of the promise that a total holds. Like the checker, it imports none of the product's code.
import { jobOf, type Ledger } from "./ledger.ts";

/** What the scripted model charges for each request, in dollars. */
const PRICE = 0.002;
/** A tree starts with this much, and gets this much more each time it pauses. It is small so that trees pause often. */
export const TOTAL_STEP = 3 * PRICE;

/** The job that the others of its tree were cloned from. */
export function rootOf(job: string, ledger: Ledger): string {
	const parent = ledger.parents.get(job);
	return parent ? rootOf(parent, ledger) : job;
}

/**
 * Compares, at each request, what a tree has cost with what the user had allowed by then. Each instance may have one
 * request in flight. Only the requests of answered prompts count, since a killed process cannot report its last.
 * A request that the provider refused is free.
 */
export function* overspending({ ledger }: { ledger: Ledger }) {
	for (const [root, grants] of Map.groupBy(ledger.grants, (grant) => grant.root)) {
		const isInTree = (job = "") => rootOf(job, ledger) === root;
		const answered = ledger.prompts.filter(({ job, outcome }) => isInTree(job) && outcome?.kind === "answered");
		const requests = ledger.modelRequests.filter(
			(request) => !request.refused && answered.some(({ token }) => token === request.token),
		);
		const instances = [...ledger.instances.values()].filter(({ label }) => isInTree(jobOf(label)));
		const excess = requests.findIndex(({ at }, before) => {
			const allowed = grants.reduce((sum, grant) => sum + (grant.at <= at ? grant.dollars : 0), 0);
			const inFlight = instances.filter(({ createdAt }) => Date.parse(createdAt) <= at).length;
			return before + 1 > Math.round(allowed / PRICE) + inFlight;
		});
		if (excess >= 0) yield `request ${excess + 1} of the tree of ${root} was beyond its total`;
	}
}
