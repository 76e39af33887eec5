import type { FleetClient } from "../client/fleet-client.ts";
import { FleetError } from "../protocol/errors.ts";
import type { Instance } from "../protocol/instance.ts";
import { oneLine } from "../protocol/text.ts";
import { usageError } from "./action.ts";
import { asJson, paint, type Report } from "./output.ts";
import { nameOf } from "./views/instance.ts";

export type Targets = { addresses: string[]; several: boolean };

/** A label may itself hold a comma. */
async function splitAddresses(fleet: FleetClient, list: string): Promise<string[]> {
	const isOne = !list.includes(",") || (await fleet.status(list).then(Boolean, () => false));
	return isOne ? [list] : list.split(",").flatMap((address) => address.trim() || []);
}

/** The instances that were named, or with --all those that `concerns` picks. */
export async function chooseTargets(
	fleet: FleetClient,
	named: string[],
	all: boolean | undefined,
	concerns: (instance: Instance) => boolean,
): Promise<Targets> {
	if (Boolean(all) === named.length > 0) throw usageError("Name one or more instances, or pass --all.");
	if (all)
		return {
			addresses: (await fleet.list({ allMachines: true })).instances.filter(concerns).map(nameOf),
			several: true,
		};
	return namedTargets(fleet, named);
}

export async function namedTargets(fleet: FleetClient, named: string[]): Promise<Targets> {
	const addresses = (await Promise.all(named.map((list) => splitAddresses(fleet, list)))).flat();
	return { addresses: [...new Set(addresses)], several: addresses.length > 1 };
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
