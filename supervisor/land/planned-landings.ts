import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { PlannedLanding } from "../../protocol/api/land.ts";
import { Condition } from "../../protocol/condition.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { namesIn, readJson, writeJson } from "../../system/files.ts";
import { throughMoves } from "../handlers/moved.ts";
import { locate, locateFiles } from "../pull/follow-move.ts";
import type { Sites } from "../transfer/site.ts";
import { land } from "./land.ts";

const RETRY_INTERVAL_MS = 2_000;

type UnderWay = { planned: PlannedLanding; callOff: AbortController; hasLanded?: boolean };

/** Lands the work if its prompt is answered. A prompt that ends otherwise is among the instance's failures already. */
async function landWhenAnswered(landing: UnderWay, sites: Sites, signal: AbortSignal): Promise<void> {
	const { planned } = landing;
	const calledOff = landing.callOff.signal;
	try {
		const { kind } = await throughMoves(planned.instance, sites, signal, async (address) => {
			const { site, instance } = await sites.of(address, signal);
			return site.endpoint.call("outcome", { instance, commandId: planned.after, peek: true }, signal);
		});
		if (kind !== "answered") return;
		await land(planned, { sites, report() {}, signal }, { unseen: true, calledOff });
		landing.hasLanded = true;
	} catch (error) {
		if (signal.aborted || hasCode(error, "unreachable", "disconnected")) throw error;
		const { message, remedy } = FleetError.from(calledOff.aborted ? calledOff.reason : error);
		const { site, instance } = await locateFiles(planned.instance, sites, signal);
		// A plain `land` would skip the check that this landing had.
		const reminder = planned.check ? " When you land it, give the command of --until as --check." : "";
		const cause = oneLine(message.split("\n")[0] ?? "", 220);
		const failure = { instance: instance.id, id: planned.commandId, error: `${cause} ${remedy}${reminder}` };
		await site.endpoint.call("landingFailed", failure, signal);
	}
}

/** The landings that wait for a prompt. Each is a file until it has ended, so the next supervisor carries on with it. */
export class PlannedLandings {
	readonly #directory: string;
	readonly #log: Logger;
	readonly #lifetime: AbortSignal;
	readonly #underWay = new Map<string, UnderWay>();
	readonly #changed = new Condition();

	constructor(directory: string, log: Logger, lifetime: AbortSignal) {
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
		const isPlanned = () => this.#of(instanceId).length > 0;
		if (!isPlanned()) return false;
		return this.#changed.until(() => !isPlanned() || undefined, signal);
	}

	/** Ends the instance's landings, and runs `act`, which must end its prompts. Says whether that kept any from the branch. */
	async callOff<T>(address: string, sites: Sites, signal: AbortSignal, act: () => Promise<T>) {
		// An address that cannot be found is for `act` to explain.
		const found = this.#underWay.size > 0 ? await locate(address, sites, signal).catch(() => undefined) : undefined;
		const { id = "", moving, movedTo } = found?.instance ?? {};
		// An old address has no say over the instance, whose prompt may run for hours yet.
		const landings = id && !moving && !movedTo ? this.#of(id) : [];
		const remedy = "Nothing was changed. `pi-fleet land` lands the work as it is.";
		for (const { planned, callOff } of landings) {
			rmSync(this.#fileOf(planned), { force: true });
			callOff.abort(new FleetError("aborted", "The landing was called off.", { remedy }));
		}
		const result = await act();
		if (landings.length > 0) await this.ended(id, signal);
		return { result, wasCalledOff: landings.some(({ hasLanded }) => !hasLanded) };
	}

	#of(instanceId: string): UnderWay[] {
		return [...this.#underWay.values()].filter(({ planned }) => planned.instance.endsWith(instanceId));
	}

	#fileOf({ commandId }: PlannedLanding): string {
		return join(this.#directory, `${commandId}.json`);
	}

	async #carryOut(planned: PlannedLanding, sites: Sites): Promise<void> {
		const signal = this.#lifetime;
		if (this.#underWay.has(planned.commandId)) return;
		const landing = { planned, callOff: new AbortController() };
		this.#underWay.set(planned.commandId, landing);
		try {
			while (true) {
				const error = await landWhenAnswered(landing, sites, signal).catch(FleetError.from);
				if (signal.aborted) return;
				if (!hasCode(error, "unreachable", "disconnected")) {
					if (error) this.#log.warn({ err: error, instance: planned.instance }, "gave up on a planned landing");
					return rmSync(this.#fileOf(planned), { force: true });
				}
				await sleep(RETRY_INTERVAL_MS);
			}
		} catch (err) {
			this.#log.warn({ err }, "could not forget a planned landing");
		} finally {
			this.#underWay.delete(planned.commandId);
			// A landing that a shutdown cut off has not ended, so its waiters ask the next supervisor.
			if (!signal.aborted) this.#changed.notify();
		}
	}
}
