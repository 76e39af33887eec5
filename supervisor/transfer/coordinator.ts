import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { acceptArgs } from "../../pi/flags.ts";
import type { Started } from "../../protocol/api/instances.ts";
import type { TransferRequest } from "../../protocol/api/transfer.ts";
import { FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import type { HandlersOf } from "../handlers/context.ts";
import type { Machines } from "../machines/machines.ts";
import { pull } from "../pull/pull.ts";
import { Queues } from "../queues.ts";
import { copy, preflight } from "./copy.ts";
import { move, settleMove } from "./move.ts";
import { warningOfOldAddress } from "./old-address.ts";
import { type Report, withProgress } from "./progress.ts";
import { type Sites, unlessRemoved } from "./site.ts";

const RETRY_INTERVAL_MS = 1_000;

/** Carries out transfers and pulls between any two machines that this one may drive. */
export class Coordinator {
	/** The moves that this supervisor is carrying out, by the id of the instance that is leaving. */
	readonly #moves = new Queues();

	readonly #log: Logger;

	constructor(log: Logger) {
		this.#log = log;
	}

	handlers(sites: Sites): HandlersOf<"transfer" | "pull"> {
		return {
			transfer: (request, signal) => withProgress((report) => this.#transfer(request, sites, report, signal)),

			pull: (request, signal) => pull(request, sites, signal),
		};
	}

	/** Finishes the moves that this machine began and that were cut off, as soon as both of their ends can be reached. */
	async finishInterruptedMoves(machines: Machines, sites: Sites, signal: AbortSignal): Promise<void> {
		const here = await sites.named(undefined, signal);
		const finishing = new Set<string>();
		const unfinished = (address: string) => {
			const instance = machines.known(address);
			return instance?.moving?.by === here.name ? instance : undefined;
		};
		const finish = async (address: string) => {
			let lastFailure: string | undefined;
			for (let instance = unfinished(address); instance; instance = unfinished(address)) {
				const { id, machine } = instance;
				await this.#moves
					.inTurn(id, async () => {
						const from = await sites.named(machine, signal);
						await settleMove(
							from,
							await from.endpoint.call("status", { instance: id }, signal),
							sites,
							"The move was cut off.",
						);
					})
					.catch((err) => {
						if (messageOf(err) !== lastFailure) this.#log.warn({ err, id }, "could not finish an interrupted move yet");
						lastFailure = messageOf(err);
					});
				await sleep(RETRY_INTERVAL_MS, undefined, { signal });
			}
		};
		for await (const addresses of machines.feed.read(() => machines.addresses(), signal)) {
			for (const address of addresses.filter((changed) => !finishing.has(changed) && unfinished(changed))) {
				finishing.add(address);
				finish(address).then(
					() => finishing.delete(address),
					(err) => signal.aborted || this.#log.error({ err, address }, "gave up on an interrupted move"),
				);
			}
		}
	}

	async #transfer(request: TransferRequest, sites: Sites, report: Report, signal: AbortSignal): Promise<Started> {
		let { source } = request;
		let from = await sites.named(undefined, signal);
		if ("instance" in source) {
			const { site, instance } = await sites.of(source.instance, signal);
			[from, source] = [site, { ...source, instance }];
		} else
			source = {
				...source,
				args: acceptArgs(source.args, source.callerCwd),
				directory: resolve(source.callerCwd, source.directory),
			};
		const to = request.to === undefined ? from : await sites.named(request.to, signal);
		const transfer = { request: { ...request, source }, from, to, report };

		if (request.move) {
			if (!("instance" in source)) throw new FleetError("bad_request", "Only an instance can be moved.");
			const leaving = await from.endpoint.call("status", source, signal);
			const moving = this.#moves.inTurn(leaving.id, () => move(transfer, leaving.id, sites, signal));
			return unlessRemoved(moving, from, leaving, signal);
		}
		if (from.name === to.name && !from.isHere) {
			// The files need not come here and go back.
			for await (const item of from.endpoint.stream("transfer", { ...transfer.request, to: undefined }, signal)) {
				if ("done" in item) return { ...item.done, instance: from.stamp(item.done.instance) };
				report(item.progress);
			}
		}
		const existing = await to.endpoint.call("status", { instance: request.id }, signal).catch((error) => {
			if (!hasCode(error, "unknown_instance")) throw error;
		});
		if (!existing) await preflight(transfer, signal);
		if (!("instance" in source)) return copy(transfer, signal);
		const original = await from.endpoint.call("status", source, signal);
		return warningOfOldAddress(original, await unlessRemoved(copy(transfer, signal), from, original, signal));
	}
}
