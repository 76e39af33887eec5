// Finds the prompts that hung. A later stop or kill gives such a prompt a true outcome, so no other check sees it.
import type { Ledger } from "./ledger.ts";

/** Five times the longest fault. */
const STALL_MS = 60_000;

export function* stalledPrompts({ prompts, modelRequests }: Pick<Ledger, "prompts" | "modelRequests">) {
	const requestsOf = Map.groupBy(modelRequests, ({ token }) => token);
	for (const { token, job, endedAt = Date.now() } of prompts) {
		const asked = (requestsOf.get(token) ?? []).map(({ at }) => at).filter((at) => at < endedAt);
		const longestMs = Math.max(...asked.map((at, index) => (asked[index + 1] ?? endedAt) - at));
		if (longestMs > STALL_MS) yield `${token} to ${job} ran for ${Math.round(longestMs / 1000)} s without a request`;
	}
}
