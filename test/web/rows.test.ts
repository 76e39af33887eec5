import { expect, test } from "vitest";
import { rowOf } from "../../web/server/rows.ts";

const total = { id: "t", unit: "usd", limit: 5, spent: 1, heldBy: ["box"] };

test.each([
	{ awaitsAllowance: true, totals: [total], state: "paused", note: "until it can reach box" },
	{ awaitsAllowance: true, totals: [{ ...total, spent: 5 }], state: "paused", note: "at its total budget" },
	{ awaitsAllowance: false, totals: [total], state: "working", note: "running bash" },
])("a run under a total is $state: $note", ({ state, note, ...facts }) => {
	const row = rowOf({ label: "api", status: "online", activity: "working", doing: "running bash", ...facts });
	expect(row).toMatchObject({ state, note: expect.stringContaining(note) });
});
