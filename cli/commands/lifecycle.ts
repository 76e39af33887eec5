import type { Command } from "commander";
import type { ResumeOptions, Scope } from "../../client/fleet-client.ts";
import { oneLine } from "../../protocol/text.ts";
import { action, positiveNumber } from "../action.ts";
import { tell } from "../output.ts";
import { chooseTargets, forEachTarget, namedTargets } from "../targets.ts";
import { listView, nameOf, statusView } from "../views/instance.ts";
import { reportStarted } from "./new-instance.ts";

export function addLifecycleCommands(program: Command): void {
	program
		.command("list")
		.alias("ls")
		.description("show the instances")
		.option("--all-machines", "those of every machine in the fleet")
		.action(
			action<Scope>(async ({ fleet, options, json }) => {
				const { instances, warnings } = await fleet.list(options);
				for (const warning of warnings) tell(`Warning: ${warning}`);
				if (instances.length === 0 && !json) tell("There are no instances. `pi-fleet spawn` starts one.");
				return { fields: { instances }, text: instances.length > 0 && !json ? listView(instances) : undefined };
			}),
		);

	program
		.command("status")
		.description("show one instance, and why it is in its state")
		.argument("<instance>")
		.action(
			action(async ({ fleet, args: [address = ""] }) => {
				const instance = await fleet.status(address);
				return { fields: { instance }, text: statusView(instance) };
			}),
		);

	program
		.command("stop")
		.description("end instances and all their processes, keeping their conversations")
		.argument("[instance...]")
		.option("--all", "every instance that is not stopped")
		.action(
			action<{ all?: boolean }>(async ({ fleet, args, options }) => {
				const targets = await chooseTargets(
					fleet,
					args,
					options.all,
					({ status, restartAt }) => status !== "stopped" && (status !== "error" || Boolean(restartAt)),
				);
				return forEachTarget("stop_result", targets, async (address) => {
					const instance = await fleet.stop(address);
					return { fields: { instance, instanceId: instance.id }, text: `Stopped ${oneLine(nameOf(instance))}.` };
				});
			}),
		);

	program
		.command("resume")
		.description("start a stopped instance again, or raise its budget")
		.argument("<instance>")
		.option("--cwd <dir>", "carry on in another directory")
		.option("--model <model>", "carry on with another model")
		.option("--budget <usd>", "the new cap on its total spend", positiveNumber)
		.option("--force", "even if it was moved, so that its conversation may then run in two places")
		.action(
			action<ResumeOptions>(async ({ fleet, args: [address = ""], options, json }) =>
				reportStarted(await fleet.resume(address, options), "Resumed", json),
			),
		);

	program
		.command("rm")
		.description("stop and forget instances, keeping their session files")
		.argument("<instance...>")
		.option("--force", "even with a run in progress, or work that is nowhere else")
		.action(
			action<{ force?: boolean }>(async ({ fleet, args, options }) =>
				forEachTarget("rm_result", await namedTargets(fleet, args), async (address) => {
					const { patch, kept, notes, ...instance } = await fleet.remove(address, options);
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
