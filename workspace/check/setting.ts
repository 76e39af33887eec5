import { FleetError } from "../../protocol/errors.ts";
import type { Until, UntilRequest } from "../../protocol/job.ts";
import { oneLine } from "../../protocol/text.ts";
import { Git } from "../git/git.ts";

/** The git setting `pi-fleet.check`, as it applies in `cwd`. */
export async function repositoryCheck(cwd: string, signal: AbortSignal): Promise<string> {
	const command = await new Git(cwd, signal).text(["config", "--get", "pi-fleet.check"], { allow: [1] });
	if (command.trim()) return command;
	throw new FleetError("no_check", `The git setting pi-fleet.check is not set in ${oneLine(cwd)}.`);
}

export const resolveCheck = async (request: UntilRequest, cwd: string, signal: AbortSignal): Promise<Until> => ({
	...request,
	command: request.command ?? (await repositoryCheck(cwd, signal)),
});
