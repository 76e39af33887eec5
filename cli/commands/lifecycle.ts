import type { Command } from "commander";
import type { ResumeOptions, Scope } from "../../client/fleet-client.ts";
import { type Instance, wakesOnUse } from "../../protocol/instance.ts";
import { oneLine, plural, shellWord } from "../../protocol/text.ts";
import { hasProcess } from "../../state/transitions.ts";
import { action } from "../action.ts";
import { type CapFlags, changedCaps, withCapChanges } from "../cap-options.ts";
import { withCurrentWork } from "../current-work.ts";
import { withQuotaOptions } from "../job-flags.ts";
import { tell } from "../output.ts";
import {
	CHILDREN,
	childrenAmong,
	chooseTargets,
	type Filters,
	forEachTarget,
	listOptions,
	type TargetFlags,
	withFilters,
} from "../targets.ts";
import { listView, nameOf, statusView } from "../views/instance.ts";
import { isPaused, pauseViews } from "../views/totals.ts";
import { reportStarted } from "./new-instance.ts";

type ResumeFlags = Omit<ResumeOptions, keyof CapFlags> & CapFlags;

const mayRun = (instance: Instance): boolean =>
	hasProcess(instance.status) || wakesOnUse(instance) || Boolean(instance.restartAt ?? instance.moving);

function stoppedView(instance: Instance): string {
	const { movedTo } = instance;
	if (!movedTo) return `Stopped ${nameOf(instance)}.`;
	return `${nameOf(instance)} was moved, so nothing was stopped. Use \`pi-fleet stop ${shellWord(movedTo)}\`.`;
}

export function addLifecycleCommands(program: Command): void {
	withFilters(program.command("list"))
		.alias("ls")
		.description("show the instances")
		.option("--all-machines", "those of every machine in the fleet")
		.option("--children", "only those that the calling agent started, on every machine")
		.action(
			action<Scope & Filters & { children?: boolean }>(async ({ fleet, options, json }) => {
				const listed = await fleet.list({
					allMachines: options.allMachines || options.children,
					...listOptions(options),
				});
				const { warnings, elsewhere } = listed;
				const instances = options.children ? childrenAmong(listed.instances) : listed.instances;
				const hosted = options.children ? undefined : listed.hosted;
				for (const warning of warnings) tell(`Warning: ${warning}`);
				// A narrow table would cut the command short.
				if (!json) for (const pause of pauseViews(instances.filter(isPaused), nameOf)) tell(pause);
				const isFiltered = (options.machine ?? options.repo ?? options.label ?? options.children) !== undefined;
				if (elsewhere && !json)
					tell(`Other machines have ${plural(elsewhere, "instance")}. Add --all-machines to see them.`);
				else if (instances.length === 0 && !hosted && !json)
					tell(isFiltered ? "No instance matches." : "There are no instances. `pi-fleet spawn` starts one.");
				return {
					fields: { instances, elsewhere, hosted },
					text: (instances.length > 0 || hosted) && !json ? listView(instances, hosted) : undefined,
				};
			}),
		);

	program
		.command("status")
		.description("show one instance, and why it is in its state")
		.argument("<instance>")
		.action(
			action(async ({ fleet, args: [address = ""] }) => {
				const instance = await withCurrentWork(fleet, await fleet.status(address));
				return { fields: { instance }, text: statusView(instance) };
			}),
		);

	withFilters(program.command("stop"))
		.description("end instances and all their processes, keeping their conversations")
		.argument("[instance...]")
		.option("--all", "every instance that is running or asleep, on every machine")
		.option(...CHILDREN)
		.action(
			action<TargetFlags>(async ({ fleet, args, options }) => {
				const targets = await chooseTargets(fleet, args, options, mayRun, { withSubagents: true });
				return forEachTarget("stop_result", targets, async (address) => {
					const instance = await fleet.stop(address);
					return { fields: { instance, instanceId: instance.id }, text: oneLine(stoppedView(instance)) };
				});
			}),
		);

	withQuotaOptions(withCapChanges(program.command("resume")))
		.description("start a stopped instance again, raise its budget, or end its wait for a quota")
		.option("--no-wait-for-quota", "fail on a rate limit again")
		.argument("<instance>")
		.option("--cwd <dir>", "carry on in another directory")
		.option("--model <model>", "carry on with another model")
		.option("--force", "even if it was moved, so that its conversation may then run in two places")
		.action(
			action<ResumeFlags>(async ({ fleet, args: [address = ""], options, json }) => {
				const { budget, totalBudget, maxTokens, ...others } = options;
				const instance = await fleet.resume(address, { ...others, ...budget, ...totalBudget, ...maxTokens });
				const report = reportStarted(instance, "Resumed", json);
				if (!json) for (const line of changedCaps(instance, options)) tell(line);
				return report;
			}),
		);

	withFilters(program.command("rm"))
		.description("stop and forget instances, keeping their session files")
		.argument("[instance...]")
		.option("--all", "every instance, on every machine")
		.option(...CHILDREN)
		.option("--force", "even with a run in progress, or work that is nowhere else")
		.action(
			action<TargetFlags & { force?: boolean }>(async ({ fleet, args, options }) =>
				forEachTarget("rm_result", await chooseTargets(fleet, args, options, () => true), async (address) => {
					const { patch, kept, notes, ...instance } = await fleet.remove(address, { force: options.force });
					const where = instance.address === instance.id ? "" : `on ${instance.machine} `;
					const lines = [
						`Removed ${nameOf(instance)}. Its session stays in ${instance.sessionFile}`,
						...(patch ? [`Its diff is kept for 30 days ${where}in ${patch}`] : []),
						...notes,
					];
					return { fields: { instance, patch, kept, notes }, text: lines.map((line) => oneLine(line)).join("\n") };
				}),
			),
		);
}
