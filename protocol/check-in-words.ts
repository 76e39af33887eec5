// Apart from job.ts, because a Pi in a terminal loads this as it starts, and should not wait for zod.
import type { CheckResult } from "./job.ts";

/** Such as "check passed in round 2, with changes to test/a.js". */
export function checkInWords({ passed, rounds, changedTests = [] }: CheckResult): string {
	const result = rounds === 0 ? "did not run" : `${passed ? "passed" : "failed"} in round ${rounds}`;
	const more = changedTests.length > 5 ? ` and ${changedTests.length - 5} more` : "";
	const tests = changedTests.length > 0 ? `, with changed tests: ${changedTests.slice(0, 5).join(", ")}${more}` : "";
	return `check ${result}${tests}`;
}
