import { computed, signal } from "@preact/signals";
import type { Attention } from "../../../client/index.ts";
import type { Failure } from "../../../protocol/errors.ts";
import type { FleetUpdate, Row } from "../../messages.ts";
import { follow } from "../link/live.ts";

/** By address. Undefined until the server has sent them. */
export const rows = signal<Map<string, Row> | undefined>(undefined);
export const supervisorFailure = signal<Failure | undefined>(undefined);

export const followFleet = (): (() => void) =>
	follow<FleetUpdate>(undefined, (update) => {
		if (update.type === "supervisor") {
			supervisorFailure.value = update.failure;
			return;
		}
		const next = new Map(update.whole ? [] : rows.value);
		for (const address of update.removed) next.delete(address);
		for (const row of update.rows) next.set(row.address, row);
		rows.value = next;
	});

export const allRows = computed(() => [...(rows.value?.values() ?? [])]);

export type Need = { row: Row; need: Attention };

const URGENCY: Attention["kind"][] = ["question", "budget", "down", "failure", "finished", "stall"];

/** The most urgent first. The candidates of a try share one entry, and so do the instances that one total has paused. */
export const needs = computed(() => {
	const found = new Map<string, Need>();
	for (const row of allRows.value) {
		for (const need of row.needs ?? []) {
			const shared = need.kind === "budget" ? need.total?.id : need.kind === "finished" && row.candidateOf;
			found.set(shared ? `${need.kind} ${shared}` : `${row.address} ${need.key}`, { row, need });
		}
	}
	const rank = ({ need }: Need) => URGENCY.indexOf(need.kind);
	return [...found.values()].sort((a, b) => rank(a) - rank(b) || ((a.need.at ?? "") < (b.need.at ?? "") ? -1 : 1));
});

export const candidatesOf = (name: string): Row[] =>
	allRows.value.filter(({ candidateOf, state }) => candidateOf === name && state !== "moved");

export const isBusy = ({ state }: Row): boolean => ["working", "waiting", "paused"].includes(state);
