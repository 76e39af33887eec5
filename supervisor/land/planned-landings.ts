import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { type Finished, PlannedLanding } from "../../protocol/api/land.ts";
import { Condition } from "../../protocol/condition.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { parseAddress } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { namesIn, readJson, writeJson } from "../../system/files.ts";
import { throughMoves } from "../handlers/moved.ts";
import { locate, locateFiles } from "../pull/follow-move.ts";
import type { Sites } from "../transfer/site.ts";
import type { CallOffs } from "./call-offs.ts";
import { land } from "./land.ts";

const RETRY_INTERVAL_MS = 2_000;

/** Lands the work if its prompt is answered. A prompt that ends otherwise is among the instance's failures already. */
async function landWhenAnswered(
	planned: PlannedLanding,
	sites: Sites,
	signal: AbortSignal,
	calledOff: AbortSignal,
): Promise<Finished | undefined> {
	try {
		const { kind } = await throughMoves(planned.instance, sites, signal, async (address) => {
			const { site, instance } = await sites.of(address, signal);
			return site.endpoint.call("outcome", { instance, commandId: planned.after, peek: true }, signal);
		});
		if (kind === "answered") return await land(planned, { sites, report() {}, signal }, { unseen: true, calledOff });
	} catch (error) {
		if (signal.aborted || hasCode(error, "unreachable", "disconnected")) throw error;
		const { message, remedy } = FleetError.from(error);
		const { site, instance } = await locateFiles(planned.instance, sites, signal);
		// A plain `land` would skip the check that this landing had.
		const reminder = planned.check ? " When you land it, give the command of --until as --check." : "";
		const cause = oneLine(message.split("\n")[0] ?? "", 220);
		const failure = { instance: instance.id, id: planned.commandId, error: `${cause} ${remedy}${reminder}` };
		await site.endpoint.call("landingFailed", failure, signal);
	}
	return undefined;
}

/** The landings that wait for a prompt. Each is a file until it has ended, so the next supervisor carries on with it. */
export class PlannedLandings {
	readonly #directory: string;
	readonly #log: Logger;
	readonly #lifetime: AbortSignal;
	readonly #callOffs: CallOffs;
	readonly #underWay = new Map<string, PlannedLanding>();
	readonly #changed = new Condition();

	constructor(directory: string, log: Logger, lifetime: AbortSignal, callOffs: CallOffs) {
		this.#callOffs = callOffs;
		this.#directory = directory;
		this.#log = log;
		this.#lifetime = lifetime;
	}

	async add(request: PlannedLanding, sites: Sites, signal: AbortSignal): Promise<void> {
		const { site, instance } = await locate(request.instance, sites, signal);
		await site.endpoint.call("workLine", { instance: instance.id }, signal);
		// A label can pass to another instance.
		const planned = { ...request, instance: site.isHere ? instance.id : `${site.name}:${instance.id}` };
		writeJson(this.#fileOf(planned), planned);
		void this.#carryOut(planned, sites);
	}

	recover(sites: Sites): void {
		for (const name of namesIn(this.#directory).filter((file) => file.endsWith(".json"))) {
			const planned = readJson(join(this.#directory, name), PlannedLanding);
			if (planned) void this.#carryOut(planned, sites);
			else this.#log.warn({ name }, "skipped a planned landing that cannot be read");
		}
	}

	/** Resolves once the instance has no landing left, and says whether it had one. */
	async ended(instanceId: string, signal: AbortSignal): Promise<boolean> {
		const isPlanned = () => [...this.#underWay.values()].some(({ instance }) => instance.endsWith(instanceId));
		if (!isPlanned()) return false;
		return this.#changed.until(() => !isPlanned() || undefined, signal);
	}

	#fileOf({ commandId }: PlannedLanding): string {
		return join(this.#directory, `${commandId}.json`);
	}

	async #carryOut(planned: PlannedLanding, sites: Sites): Promise<void> {
		if (this.#underWay.has(planned.commandId)) return;
		this.#underWay.set(planned.commandId, planned);
		const { instance } = parseAddress(planned.instance);
		try {
			await this.#callOffs.allow(instance, (calledOff) => this.#keepTrying(planned, sites, calledOff));
		} catch (err) {
			this.#log.warn({ err }, "could not forget a planned landing");
		} finally {
			this.#underWay.delete(planned.commandId);
			// A landing that a shutdown cut off has not ended, so its waiters ask the next supervisor.
			if (!this.#lifetime.aborted) this.#changed.notify();
		}
	}

	async #keepTrying(planned: PlannedLanding, sites: Sites, calledOff: AbortSignal): Promise<Finished | undefined> {
		const signal = this.#lifetime;
		while (true) {
			const ending = await landWhenAnswered(planned, sites, signal, calledOff).catch(FleetError.from);
			if (signal.aborted && !calledOff.aborted) return undefined;
			if (calledOff.aborted || !hasCode(ending, "unreachable", "disconnected")) {
				rmSync(this.#fileOf(planned), { force: true });
				if (!(ending instanceof FleetError)) return ending;
				return void this.#log.warn({ err: ending, instance: planned.instance }, "gave up on a planned landing");
			}
			await sleep(RETRY_INTERVAL_MS);
		}
	}
}
