import type { Environment } from "../../pi/environment.ts";
import { writeSession } from "../../pi/session/write.ts";
import type { Started } from "../../protocol/api/instances.ts";
import { FleetError } from "../../protocol/errors.ts";
import { isOverBudget, REASON } from "../../protocol/instance.ts";
import { dollars } from "../../protocol/text.ts";
import type { Limits } from "../../protocol/totals.ts";
import { tagged } from "../../system/process-tags.ts";
import { prepareWorkspace } from "../../workspace/index.ts";
import { markSandboxed } from "../../workspace/store/sandboxed.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { environmentFor } from "../instance/plan-launch.ts";
import { confinementOf, sessionsOf } from "../instance/plan-sandbox.ts";
import type { LocalFleet } from "./local-fleet.ts";
import type { NewInstancePlan } from "./new-instance-plan.ts";
import { withSandbox } from "./sandbox-copy.ts";

type Request = Limits & { id: string; label?: string };
type MakePlan = () => Promise<NewInstancePlan>;

/** Makes new instances. Each comes online, or leaves nothing behind. */
export class InstanceFactory {
	readonly #fleet: LocalFleet;
	readonly #underWay = new Map<string, Promise<Started>>();
	/** A request that is still on its way dies with this process, so these need not outlive it. */
	readonly #ruledOut = new Set<string>();

	constructor(fleet: LocalFleet) {
		this.#fleet = fleet;
	}

	/** A repeated `id` gets the instance that the first request made. `signal` counts only until Pi is started. */
	create(request: Request, env: Environment | undefined, signal: AbortSignal, makePlan: MakePlan): Promise<Started> {
		const creation =
			this.#underWay.get(request.id) ??
			this.#create(request, env, signal, makePlan).finally(() => this.#underWay.delete(request.id));
		this.#underWay.set(request.id, creation);
		return creation;
	}

	/** The instance that was made with this id. If there is none, there never will be. */
	async settle(id: string): Promise<ManagedInstance | undefined> {
		await Promise.allSettled([this.#underWay.get(id)]);
		const instance = this.#fleet.registry.get(id);
		await instance?.changed.until(() => !instance.record.provisional || instance.removed);
		if (instance && !instance.removed) return instance;
		this.#ruledOut.add(id);
		return undefined;
	}

	started(instance: ManagedInstance, notes: string[] = []): Started {
		this.#fleet.store.flush();
		const described = this.#fleet.describe(instance);
		const { budget, cost, model, totals } = described;
		const warnings = [
			instance.run?.state?.unlisted === true &&
				`Pi does not list ${model}, so it uses the id as it is, with another model's prices and limits.`,
			(budget !== undefined || totals?.some(({ unit }) => unit === "dollars") === true) &&
				instance.run?.state?.priced === false &&
				`Pi knows no price for ${model}, so its requests count nothing against the budget. --max-tokens caps such a model.`,
			isOverBudget(described) && `It has spent ${dollars(cost)}, so it takes no prompt until --budget is above that.`,
		];
		return { instance: described, notes: [...notes, ...warnings.filter((warning) => warning !== false)] };
	}

	async #create(
		{ id, label, ...limits }: Request,
		env: Environment | undefined,
		signal: AbortSignal,
		makePlan: MakePlan,
	): Promise<Started> {
		const fleet = this.#fleet;
		await fleet.discarding(id);
		if (this.#ruledOut.has(id)) {
			const remedy = "`pi-fleet list --all-machines` shows where the instance is now.";
			throw new FleetError("aborted", "The move was called off by another move of the same instance.", { remedy });
		}
		const existing = fleet.registry.get(id);
		if (existing) {
			if (existing.record.provisional) await existing.start(env, { replacesEnv: true });
			return this.started(existing);
		}

		fleet.registry.requireFree(label);
		const plan = await withSandbox(fleet, await makePlan(), env, signal);
		const { spec, session, suggestedLabel, notes = [], copy, job, cost = 0, ...settings } = plan;
		const instance = fleet.add({
			id,
			status: "stopped",
			cwd: session.cwd,
			label: label ?? suggestedLabel ?? "",
			...spec,
			...settings,
			totals: fleet.totals.enrol(id, spec.totals, limits, { cost, tokens: settings.tokens }),
			createdAt: new Date().toISOString(),
			cost,
			provisional: true,
		});
		try {
			// Another request may have taken it in the meantime.
			if (label !== instance.record.label) fleet.registry.requireFree(label);
			const fresh = copy && settings.workspace;
			// Once it is on record, the next supervisor clears it away if this one dies.
			if (fresh) instance.update({});
			if (fresh && spec.sandbox) await markSandboxed(fresh);
			const written = await writeSession(sessionsOf(instance.record, fleet.paths), session);
			// Any change replaces the record, so it is read only after the wait.
			Object.assign(instance.record, written);
			if (fresh) {
				instance.update({});
				// `envCommand` may be slow, so it runs once at most.
				let resolved: Promise<Environment> | undefined;
				const ownEnv = () => (resolved ??= environmentFor(env, () => fleet.config));
				const told = await prepareWorkspace(fleet.paths.workspaces, fresh, {
					pushLabel: copy.keepsPushTarget ? undefined : instance.record.label,
					environment: async () => tagged(await ownEnv(), fresh.id),
					confinement: spec.sandbox
						? await confinementOf(instance.record, await ownEnv(), fleet.paths, notes)
						: undefined,
					notes: copy.notes,
					signal,
				});
				notes.push(...told.map(({ message }) => message));
			}
			if (job) fleet.promptsOf(instance).adoptJob(job);
			await instance.start(env, { replacesEnv: true });
			if (job) fleet.promptsOf(instance).recover();
		} catch (error) {
			if (!instance.atRest) await instance.stop(REASON.byRequest);
			await fleet.discard(instance);
			throw error;
		}
		return this.started(instance, notes);
	}
}
