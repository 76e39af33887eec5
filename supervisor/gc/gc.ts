// `gc`, on the machine that was asked. A workspace goes only as `rm` would remove it, once its work is found at home.
import type { GcRequest, GcResult, References } from "../../protocol/api/gc.ts";
import { withTimeout } from "../../protocol/condition.ts";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import type { Machines } from "../machines/machines.ts";
import { remove } from "../pull/prove-removal.ts";
import type { Site, Sites } from "../transfer/site.ts";

const ANSWER_MS = 10_000;

type Fleet = { machines: Machines; sites: Sites; everyone(): Instance[] };

export async function gc(request: GcRequest, { machines, sites, everyone }: Fleet, signal: AbortSignal) {
	const { machine, allMachines, ...choices } = request;
	const result: GcResult = { items: [], bytes: 0, warnings: [] };
	const removed: string[] = [];
	const patience = () => withTimeout(signal, ANSWER_MS);
	const everyName = [undefined, ...(machines.mesh?.members ?? []).flatMap(({ name, self }) => (self ? [] : name))];

	async function removeWorkspaces(site: Site): Promise<void> {
		const prefix = site.isHere ? "" : `${site.name}:`;
		for (const { instance, ...item } of await site.endpoint.call("listWorkspaces", {}, signal)) {
			if (instance && !item.kept) {
				const address = `${prefix}${instance}`;
				await remove({ instance: address, force: false, dryRun: choices.dryRun }, everyone, sites, signal).then(
					({ notes }) => {
						removed.push(instance);
						result.warnings.push(...notes.map((note) => `${prefix}${item.name}: ${note}`));
					},
					(error) => Object.assign(item, { kept: FleetError.from(error).message }),
				);
			}
			result.items.push({ ...item, machine: site.name });
		}
	}

	async function fleetReferences(): Promise<References | undefined> {
		const ask = async (name: string | undefined) =>
			(await sites.named(name, patience())).endpoint.call("references", { except: removed }, patience());
		try {
			const all = await Promise.all(everyName.map(ask));
			return { origins: all.flatMap(({ origins }) => origins), totals: all.flatMap(({ totals }) => totals) };
		} catch (error) {
			result.warnings.push(`Origins and ledgers stay, since not every machine could be asked. ${messageOf(error)}`);
			return undefined;
		}
	}

	const cleaned: Site[] = [];
	for (const name of allMachines ? everyName : [machine]) {
		try {
			const site = await sites.named(name, patience());
			await removeWorkspaces(site);
			cleaned.push(site);
		} catch (error) {
			if (!allMachines || name === undefined) throw error;
			result.warnings.push(`${name} was left out. ${messageOf(error)}`);
		}
	}
	const references = await fleetReferences();
	for (const site of cleaned) {
		const found = await site.endpoint.call("collectGarbage", { ...choices, references, except: removed }, signal);
		result.items.push(...found.map((item) => ({ ...item, machine: site.name })));
	}
	return { ...result, bytes: result.items.reduce((sum, { bytes, kept }) => sum + (kept ? 0 : bytes), 0) };
}
