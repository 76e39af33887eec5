import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import { locate } from "../pull/follow-move.ts";
import type { Sites } from "../transfer/site.ts";

type UnderWay = { instanceId: string; callOff: AbortController; hasLanded: Promise<boolean> };

/** The landings that this supervisor runs or has planned, so that `abort` and `rm --force` can keep them from the branch. */
export class CallOffs {
	readonly #underWay = new Set<UnderWay>();

	/** `landing` resolves undefined if it lands nothing. */
	allow<T>(instanceId: string, landing: (calledOff: AbortSignal) => Promise<T>): Promise<T> {
		const callOff = new AbortController();
		const ending = landing(callOff.signal);
		const entry = { instanceId, callOff, hasLanded: ending.then(Boolean, () => false) };
		this.#underWay.add(entry);
		return ending.finally(() => this.#underWay.delete(entry));
	}

	/** Calls off the instance's landings, and runs `act`, which must end its prompts. `landing` is how they ended, if any. */
	async around<T>(address: string, sites: Sites, signal: AbortSignal, act: () => Promise<T>) {
		// An address that cannot be found is for `act` to explain.
		const found = this.#underWay.size > 0 ? await locate(address, sites, signal).catch(() => undefined) : undefined;
		const { id, moving, movedTo } = found?.instance ?? {};
		// An old address has no say over the instance, whose prompt may run for hours yet.
		const landings = moving || movedTo ? [] : [...this.#underWay].filter(({ instanceId }) => instanceId === id);
		const remedy =
			"The branch is unchanged. `pi-fleet diff` shows the work as it is now, and `pi-fleet land` lands it.";
		for (const { callOff } of landings)
			callOff.abort(new FleetError("aborted", "The landing was called off.", { remedy }));
		const result = await act();
		if (landings.length === 0) return { result };
		const landed = await unlessAborted(Promise.all(landings.map(({ hasLanded }) => hasLanded)), signal);
		return { result, landing: landed.includes(true) ? ("landed" as const) : ("called_off" as const) };
	}
}
