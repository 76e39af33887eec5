// Which errors the faults and the workload explain. It imports none of the product's code.
import type { Ledger, Request } from "./ledger.ts";

/** After these, the user knows that the request may have taken effect. */
export const IN_DOUBT = ["outcome_unknown", "supervisor_unavailable"];

/** What any request may meet when processes die, links fail, and two people drive one instance. */
const FAIR = [
	...IN_DOUBT,
	...["unreachable", "not_running", "start_failed", "aborted"],
	...["moving", "moved", "unknown_instance", "unknown_question"],
];

/** The refusals that only some requests may meet. A prompt that ended in doubt may still be at work. */
const FAIR_FOR: Record<string, string[]> = {
	land: ["instance_busy"],
	"land past a veto": ["instance_busy", "check_failed"],
	"land --fix": ["instance_busy", "interrupted"],
	sync: ["instance_busy"],
	keep: ["still_running"],
	rm: ["unpulled_work", "still_running", "workspace_in_use"],
	// These are never sent again, so they end with their connection.
	exec: ["disconnected"],
	shell: ["disconnected"],
	forward: ["disconnected"],
	put: ["disconnected"],
	get: ["disconnected"],
};

/** A killed git or check fails the request that it belongs to, which says so. */
function metKilledCommand({ code, message = "", askedAt, at }: Request, { faults }: Ledger): boolean {
	const fault = { git_failed: "kill git", bad_transfer: "kill git", check_failed: "kill check" }[code];
	return message.includes("SIGKILL") && faults.some((hit) => hit.fault === fault && hit.at >= askedAt && hit.at <= at);
}

export function* unexplainedErrors(ledger: Ledger) {
	for (const request of ledger.requests) {
		const { action, about, code, message } = request;
		const isFair = ["ok", ...FAIR, ...(FAIR_FOR[action] ?? [])].includes(code) || metKilledCommand(request, ledger);
		if (!isFair) yield `${action} ${about}: ${code}: ${message}`;
	}
}
