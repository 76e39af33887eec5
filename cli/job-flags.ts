import type { Command } from "commander";
import { DEFAULT_CHECK_SECONDS, DEFAULT_ROUNDS } from "../protocol/job.ts";
import { positiveInteger, positiveNumber } from "./action.ts";

export const withCheckOptions = (command: Command): Command =>
	command
		.option("--until <command>", "keep the model working until this shell command passes")
		.option("--check", "as --until, with the repository's git setting pi-fleet.check")
		.option("--rounds <count>", `how many times the check may run (default: ${DEFAULT_ROUNDS})`, positiveInteger)
		.option(
			"--check-timeout <seconds>",
			`the time limit of the check (default: ${DEFAULT_CHECK_SECONDS})`,
			positiveNumber,
		);

/** With neither flag the option stays unset, so that the machine's setting or the source decides. */
export const withSandboxOptions = (command: Command): Command =>
	command
		.option("--sandbox", "confine it to a copy of the files, its provider and the hosts that you allow")
		.option("--no-sandbox", "do not, though the machine's setting says to");

export const withQuotaOptions = (command: Command): Command =>
	command
		.option("--wait-for-quota", "wait out a rate limit or an outage for up to a day, then carry on")
		.option("--fallback-model <model>", "finish a job on this model instead of waiting");
