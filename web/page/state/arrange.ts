import type { Row } from "../../messages.ts";

export type Line = { machine: string; count: number; cost: number } | { row: Row; depth: number };

const AT_REST = ["asleep", "stopped", "moved"];

/** Few ranks, so that rows do not change places with every turn. Newer instances come first in each. */
const byInterest = (a: Row, b: Row): number =>
	Number(AT_REST.includes(a.state)) - Number(AT_REST.includes(b.state)) || (a.createdAt < b.createdAt ? 1 : -1);

export function matching(rows: Row[], search: string): Row[] {
	const words = search.toLowerCase().split(/\s+/).filter(Boolean);
	if (words.length === 0) return rows;
	return rows.filter(({ label, machine, state, model, task, note }) => {
		const facts = [label, machine, state, model, task, note].join(" ").toLowerCase();
		return words.every((word) => facts.includes(word));
	});
}

/** A heading for each machine, this one first, and then its instances with children under their parents, wherever those run. */
export function arrange(rows: Row[]): Line[] {
	const byId = new Map(rows.map((row) => [row.id, row]));
	const parents = new Map<Row, Row>();
	for (const row of rows) {
		const parent = byId.get(row.parent ?? "");
		let above = parent;
		// Another machine's records could name each other as parents.
		while (above && above !== row) above = parents.get(above);
		if (parent && !above && parent.state !== "moved") parents.set(row, parent);
	}
	const children = Map.groupBy(rows.toSorted(byInterest), (row) => parents.get(row));
	const family = (row: Row, depth: number): { row: Row; depth: number }[] => [
		{ row, depth },
		...(children.get(row) ?? []).flatMap((child) => family(child, depth + 1)),
	];
	const here = rows.find(({ id, address }) => id === address)?.machine;
	return [...Map.groupBy(children.get(undefined) ?? [], ({ machine }) => machine)]
		.sort(([a], [b]) => Number(b === here) - Number(a === here) || a.localeCompare(b))
		.flatMap(([machine, roots]) => {
			const lines = roots.flatMap((row) => family(row, 0));
			const cost = lines.reduce((sum, { row }) => sum + (row.state === "moved" ? 0 : row.cost), 0);
			return [{ machine, count: lines.length, cost }, ...lines];
		});
}
