import type { InstanceChanges } from "../../../protocol/api/instances.ts";
import type { Instance } from "../../../protocol/instance.ts";
import type { Row } from "../../views/family.ts";
import { arrange } from "./arrange.ts";

/** The instances that `top` knows, and the person's place among them. The selection stays with its instance. */
export class LiveInstances {
	readonly #instances = new Map<string, Instance>();
	#rows: Row[] | undefined;
	#filter = "";
	#address: string | undefined;
	#index = 0;
	#firstShown = 0;

	/** With `whole`, the changes replace everything known so far. */
	apply({ instances, removed }: InstanceChanges, whole: boolean): void {
		if (whole) this.#instances.clear();
		for (const address of removed) this.#instances.delete(address);
		for (const instance of instances) this.#instances.set(instance.address, instance);
		this.#rows = undefined;
	}

	get instances(): Instance[] {
		return [...this.#instances.values()];
	}

	get filter(): string {
		return this.#filter;
	}

	set filter(text: string) {
		if (text === this.#filter) return;
		this.#filter = text;
		this.#rows = undefined;
		if (text) this.#select(0);
	}

	get rows(): Row[] {
		const words = this.#filter.toLowerCase().split(/\s+/).filter(Boolean);
		const matches = ({ label, machine, activity, status, reason, lastOutcome, model, cwd, task }: Instance) => {
			const facts = [label, machine, activity, status, reason, lastOutcome, model, cwd, task].join(" ").toLowerCase();
			return words.every((word) => facts.includes(word));
		};
		this.#rows ??= arrange(words.length > 0 ? this.instances.filter(matches) : this.instances);
		return this.#rows;
	}

	get index(): number {
		const found = this.rows.findIndex(({ instance }) => instance.address === this.#address);
		this.#select(found >= 0 ? found : this.#index);
		return this.#index;
	}

	get selected(): Row | undefined {
		return this.rows[this.index];
	}

	move(rows: number): void {
		let index = this.index + rows;
		while (rows > 0 && this.rows[index]?.isTask) index++;
		this.#select(index);
	}

	/** The rows that fit in `height`, scrolled no further than it takes to include the selection. */
	window(height: number): Row[] {
		const { index, rows } = this;
		this.#firstShown = Math.max(0, index - height + 1, Math.min(this.#firstShown, index, rows.length - height));
		return rows.slice(this.#firstShown, this.#firstShown + height);
	}

	#select(index: number): void {
		this.#index = Math.max(0, Math.min(index, this.rows.length - 1));
		// A foreground subagent takes no command, so its parent is selected instead.
		while (this.rows[this.#index]?.isTask) this.#index--;
		this.#address = this.rows[this.#index]?.instance.address;
	}
}
