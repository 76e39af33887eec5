import { FleetError } from "../../protocol/errors.ts";
import type { RunningTask } from "../../protocol/instance.ts";
import { MAX_LABEL_LENGTH } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { hasProcess } from "../../state/transitions.ts";
import { ChangeFeed } from "../change-feed.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { freeName, randomName } from "./labels.ts";

/** One whose parent is an instance of this machine is listed under that parent alone. */
export type HostedTask = RunningTask & { hasParentHere: boolean };

/** The instances of this machine, by id and by label. */
export class Registry {
	readonly feed = new ChangeFeed<ManagedInstance>();
	/** Those with a process, so that nothing periodic has to walk the ones asleep. */
	readonly running = new Set<ManagedInstance>();
	/** The foreground subagents that run here in a copy, for a parent that asked a supervisor. */
	readonly hosted = new Set<HostedTask>();
	readonly #byId = new Map<string, ManagedInstance>();
	readonly #byLabel = new Map<string, ManagedInstance>();

	get all(): ManagedInstance[] {
		return [...this.#byId.values()];
	}

	get(id: string): ManagedInstance | undefined {
		return this.#byId.get(id);
	}

	has(label: string): boolean {
		return this.#byLabel.has(label);
	}

	/** By label, id or unique id prefix. */
	find(address: string): ManagedInstance {
		const exact = this.#byId.get(address) ?? this.#byLabel.get(address);
		if (exact) return exact;
		const [match, ...others] = address ? this.all.filter(({ record }) => record.id.startsWith(address)) : [];
		const quoted = `"${oneLine(address, MAX_LABEL_LENGTH)}"`;
		if (!match) throw new FleetError("unknown_instance", `There is no instance ${quoted}.`);
		if (others.length > 0)
			throw new FleetError(
				"ambiguous_instance",
				`${others.length + 1} instances have an id that starts with ${quoted}.`,
			);
		return match;
	}

	requireFree(label: string | undefined): void {
		const owner = label && this.#byLabel.get(label);
		if (owner) throw new FleetError("label_taken", `There is already an instance labelled ${owner.name}.`);
	}

	/** `wish` if it is free, else something like it. */
	freeLabel(wish: string | undefined): string {
		if (wish && !this.#byLabel.has(wish)) return wish;
		return freeName(wish?.slice(0, MAX_LABEL_LENGTH - 8) || randomName(), (name) => this.#byLabel.has(name));
	}

	add(instance: ManagedInstance): void {
		this.#byId.set(instance.record.id, instance);
		this.#byLabel.set(instance.record.label, instance);
		this.changed(instance);
	}

	relabel(instance: ManagedInstance, wish: string): void {
		this.#byLabel.delete(instance.record.label);
		instance.update({ label: this.freeLabel(wish) });
		this.add(instance);
	}

	changed(instance: ManagedInstance): void {
		if (hasProcess(instance.record.status)) this.running.add(instance);
		else this.running.delete(instance);
		this.feed.publish(instance);
	}

	remove(instance: ManagedInstance): void {
		this.#byId.delete(instance.record.id);
		this.#byLabel.delete(instance.record.label);
		instance.removed = true;
		instance.changed.notify();
		this.changed(instance);
	}
}
