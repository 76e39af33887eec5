import type { Environment } from "../pi/environment.ts";
import { type NewSession, writeSession } from "../pi/session/write.ts";
import type { Started } from "../protocol/api/instances.ts";
import type { InstanceRecord } from "../state/record.ts";
import type { LocalFleet } from "./fleet.ts";
import type { ManagedInstance } from "./instance/managed-instance.ts";

export type Blueprint = Pick<InstanceRecord, "args" | "model" | "thinking" | "budget" | "parent"> & {
	session: NewSession;
	/** Used, or something like it, when the client asked for no label. */
	suggestedLabel?: string;
	notes?: string[];
};

type Request = { id: string; label?: string };

/** Makes new instances. Each comes online, or leaves nothing behind. */
export class Nursery {
	readonly #fleet: LocalFleet;
	readonly #underWay = new Map<string, Promise<Started>>();

	constructor(fleet: LocalFleet) {
		this.#fleet = fleet;
	}

	/** A repeated `id` gets the instance that the first request made. */
	create(request: Request, env: Environment | undefined, draw: () => Promise<Blueprint>): Promise<Started> {
		const creation =
			this.#underWay.get(request.id) ??
			this.#create(request, env, draw).finally(() => this.#underWay.delete(request.id));
		this.#underWay.set(request.id, creation);
		return creation;
	}

	started(instance: ManagedInstance, notes: string[] = []): Started {
		this.#fleet.store.flush();
		const described = this.#fleet.describe(instance);
		const unpriced = described.budget !== undefined && instance.run?.state?.priced === false;
		const warning = `Pi knows no price for ${described.model}, so its requests count nothing against the budget.`;
		return { instance: described, notes: unpriced ? [...notes, warning] : notes };
	}

	async #create(
		{ id, label }: Request,
		env: Environment | undefined,
		draw: () => Promise<Blueprint>,
	): Promise<Started> {
		const fleet = this.#fleet;
		const existing = fleet.registry.get(id);
		if (existing) {
			if (existing.record.provisional) await existing.start(env);
			return this.started(existing);
		}

		fleet.registry.requireFree(label);
		const { session, suggestedLabel, notes, ...settings } = await draw();
		const instance = fleet.add({
			id,
			status: "stopped",
			cwd: session.cwd,
			label: label ?? suggestedLabel ?? "",
			...settings,
			...(await writeSession(fleet.paths.sessions, session)),
			createdAt: new Date().toISOString(),
			cost: 0,
			provisional: true,
		});
		try {
			// Another request may have taken it in the meantime.
			if (label !== instance.record.label) fleet.registry.requireFree(label);
			await instance.start(env);
		} catch (error) {
			fleet.discard(instance);
			throw error;
		}
		return this.started(instance, notes);
	}
}
