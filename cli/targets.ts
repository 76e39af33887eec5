import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Command } from "commander";
import type { FleetClient, ListOptions } from "../client/fleet-client.ts";
import { SESSION_VARIABLE } from "../pi/environment.ts";
import { FleetError } from "../protocol/errors.ts";
import type { Instance } from "../protocol/instance.ts";
import { oneLine } from "../protocol/text.ts";
import { usageError } from "./action.ts";
import { callingInstance } from "./caller.ts";
import { asJson, paint, type Report, tell } from "./output.ts";
import { nameOf } from "./views/instance.ts";

export type Targets = { addresses: string[]; several: boolean };

/** A label may itself hold a comma. */
async function splitAddresses(fleet: FleetClient, list: string): Promise<string[]> {
	const isOne = !list.includes(",") || (await fleet.status(list).then(Boolean, () => false));
	return isOne ? [list] : list.split(",").flatMap((address) => address.trim() || []);
}

export type Filters = { machine?: string; repo?: string; label?: string };
export type TargetFlags = Filters & { all?: boolean; children?: boolean };

export const withFilters = (command: Command): Command =>
	command
		.option("--machine <machine>", "only those on this machine")
		.option("--repo <dir>", "only those that work in this repository or in a copy of it")
		.option("--label <pattern>", "only those with this label, in which * stands for any text");

export const CHILDREN = ["--children", "as --all, among the instances that the calling agent started"] as const;

/** Those that the calling agent started, also under an address that it had before a move. */
export function childrenAmong(instances: Instance[], everyone = instances): Instance[] {
	const caller = callingInstance() ?? process.env[SESSION_VARIABLE];
	if (!caller)
		throw usageError("--children is for a command that an agent runs.", "Use --all, with --label or --repo.");
	const ids = new Set([caller]);
	for (const id of ids) for (const old of everyone) if (old.movedToId === id) ids.add(old.id);
	return instances.filter(({ startedBy, movedTo }) => startedBy && ids.has(startedBy) && !movedTo);
}

/** The top of the git checkout that holds `folder`, or else the folder itself. */
function repositoryOf(folder: string): string {
	const start = resolve(folder);
	for (let at = start; existsSync(start) && at !== dirname(at); at = dirname(at))
		if (existsSync(join(at, ".git"))) return at;
	return start;
}

export const listOptions = ({ machine, repo, label }: Filters): ListOptions => ({
	machine,
	label,
	repository: repo === undefined ? undefined : repositoryOf(repo),
});

/** The instances that were named, or with --all those that `concerns` picks. --all leaves out the calling instance,
 * and background subagents, which are their parents' to prompt and to remove. */
export async function chooseTargets(
	fleet: FleetClient,
	named: string[],
	{ all: everyone, children, machine, repo, label }: TargetFlags,
	concerns: (instance: Instance) => boolean,
	{ withSubagents = false } = {},
): Promise<Targets> {
	if (everyone && children) throw usageError("Pass --all or --children, not both.");
	const all = everyone || children;
	if (!all && (machine ?? repo ?? label) !== undefined)
		throw usageError(
			"--machine, --repo and --label choose among --all.",
			"Pass --all with them, and name no instance.",
		);
	if (Boolean(all) === named.length > 0) throw usageError("Name one or more instances, or pass --all.");
	if (!all) {
		const addresses = (await Promise.all(named.map((list) => splitAddresses(fleet, list)))).flat();
		return { addresses: [...new Set(addresses)], several: addresses.length > 1 };
	}
	const { instances, warnings } = await fleet.list({ allMachines: true, ...listOptions({ machine, repo, label }) });
	for (const warning of warnings) tell(`Warning: ${warning}`);
	const unfiltered =
		children && (machine ?? repo ?? label) ? (await fleet.list({ allMachines: true })).instances : instances;
	const chosen = (children ? childrenAmong(instances, unfiltered) : instances).filter(
		(instance) => instance.id !== callingInstance() && (withSubagents || !instance.subagent) && concerns(instance),
	);
	if (chosen.length === 0) tell("No instance matches.");
	return { addresses: chosen.map(nameOf), several: true };
}

/** Runs `act` on all targets at once. One that fails does not stop the others, and fails the command. */
export async function forEachTarget(
	type: string,
	{ addresses, several }: Targets,
	act: (address: string) => Promise<Report & { fields: { instance?: Instance } }>,
	{ headings = false } = {},
): Promise<Report> {
	if (!several) return act(addresses[0] ?? "");
	const results = await Promise.all(
		addresses.map(async (address) => ({
			address,
			...(await act(address).catch((error) => ({
				fields: { instance: undefined },
				text: "",
				error: FleetError.from(error),
			}))),
		})),
	);
	const failed = results.filter(({ error }) => error);
	const causes = failed.map(({ address, error }) => `${oneLine(address)}: ${error?.message}`);
	const remedy = [...new Set(failed.map(({ error }) => error?.remedy))].join("\n");
	return {
		fields: {
			instances: results.flatMap(({ fields }) => fields.instance ?? []),
			results: results.map((result) => ({ target: result.address, ...asJson(type, result) })),
		},
		text: results
			.flatMap(({ address, text }) =>
				text ? (headings ? `${paint("bold", `== ${oneLine(address)} ==`)}\n${text}` : text) : [],
			)
			.join("\n"),
		error:
			failed.length > 0
				? new FleetError("some_failed", [`${failed.length} of ${results.length} failed.`, ...causes].join("\n"), {
						remedy,
					})
				: undefined,
	};
}
