import { realpathSync } from "node:fs";
import { rolesFrom } from "../../client/roles.ts";
import { plural } from "../../protocol/text.ts";
import { type Check, ok, warning } from "./checks.ts";

/** A count of the agents that this directory can use, and then every warning about their files, the worst first. */
export function checkAgents(): Check[] {
	const { roles, warnings } = rolesFrom(realpathSync("."), "both");
	const count = plural(roles.length, "agent");
	const summary =
		warnings.length === 0
			? ok(count)
			: warning(`${count}, with ${plural(warnings.length, "warning")}.`, "Correct the files below, worst first.");
	const details = warnings.map(({ file, problem }) => ({ status: "warning" as const, detail: `${file}: ${problem}` }));
	return [summary, ...details].map((verdict) => ({ name: "agents", ...verdict }));
}
