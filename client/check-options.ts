import { explain, FleetError } from "../protocol/errors.ts";
import { UntilRequest } from "../protocol/job.ts";

export type CheckOptions = {
	/** A shell command that must exit with 0 before the prompt counts as answered. Until then, the model gets its output and goes on. */
	until?: string;
	/** As `until`, with the command in the repository's git setting `pi-fleet.check`. */
	check?: boolean;
	/** How many times the check may run. The default is 10. */
	rounds?: number;
	/** In seconds, for each run of the check. The default is 1800. */
	checkTimeout?: number;
};

/** The check as a request names it. Throws for options that do not go together. */
export function untilOf({ until, check, rounds, checkTimeout }: CheckOptions) {
	const refuse = (message: string) => new FleetError("bad_request", message);
	if (until !== undefined && check)
		throw refuse("--until names a check and --check takes the repository's, so give only one.");
	if (until === undefined && !check) {
		if ((rounds ?? checkTimeout) !== undefined) throw refuse("--rounds and --check-timeout need --until or --check.");
		return undefined;
	}
	const { data, error } = UntilRequest.safeParse({
		command: until,
		rounds,
		timeoutSeconds: checkTimeout,
	});
	if (error) throw refuse(`The check is invalid: ${explain(error)}.`);
	return data;
}
