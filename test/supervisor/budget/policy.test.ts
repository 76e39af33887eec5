import { expect, test } from "vitest";
import { addedBy, leftTo, newerAccounts, settingIn } from "../../../supervisor/budget/accounts.ts";
import { allot, handOver } from "../../../supervisor/budget/policy.ts";

const busy = (holds) => ({ holds, busy: true });
const idle = (holds) => ({ holds, busy: false });

test.each([
	{ story: "a lone instance holds everything", available: 100, holders: [idle(0)], parts: [100] },
	{ story: "idle instances share what nobody holds", available: 100, holders: [idle(0), idle(0)], parts: [50, 50] },
	{ story: "nothing moves between idle instances", available: 100, holders: [idle(100), idle(0)], parts: [100, 0] },
	{ story: "an idle one does not starve a busy one", available: 100, holders: [idle(100), busy(0)], parts: [0, 100] },
	{ story: "busy instances share equally", available: 100, holders: [busy(100), busy(0)], parts: [50, 50] },
	{ story: "a small difference changes nothing", available: 100, holders: [busy(70), busy(30)], parts: [70, 30] },
	{ story: "an overshoot is taken from the others", available: 40, holders: [busy(50), idle(0)], parts: [40, 0] },
	{ story: "the last bit goes to one that waits", available: 1, holders: [busy(1), busy(0)], parts: [0, 1] },
	{ story: "a debt leaves nothing", available: -5, holders: [busy(3), busy(0)], parts: [0, 0] },
])("on one machine: $story", ({ available, holders, parts }) => {
	expect(allot(available, holders)).toEqual(parts);
});

const machine = (left, instances = 0, working = 0) => ({ left, instances, busy: working });

test.each([
	{ story: "one with no instance keeps nothing", own: machine(100), others: [machine(0, 1)], amounts: [100] },
	{ story: "one with no instance gets nothing", own: machine(100, 1), others: [machine(0)], amounts: [0] },
	{ story: "an idle one keeps a little", own: machine(100, 1), others: [machine(0, 1, 1)], amounts: [84] },
	{ story: "an idle one gives its last", own: machine(1, 1), others: [machine(0, 1, 1)], amounts: [1] },
	{ story: "the last bit does not go to and fro", own: machine(1, 1), others: [machine(0, 1)], amounts: [0] },
	{ story: "more work gets more", own: machine(140, 1, 1), others: [machine(0, 2, 2)], amounts: [90] },
	{ story: "half of a fair part is enough", own: machine(70, 1, 1), others: [machine(30, 1, 1)], amounts: [0] },
	{ story: "a debt is paid", own: machine(100, 1, 1), others: [machine(-10)], amounts: [10] },
	{
		story: "nobody gives more than it has",
		own: machine(5, 1, 1),
		others: [machine(-9), machine(-9)],
		amounts: [5, 0],
	},
	{ story: "a debtor gives nothing", own: machine(-1), others: [machine(-10, 1, 1)], amounts: [0] },
])("between machines: $story", ({ own, others, amounts }) => {
	expect(handOver(own, others)).toEqual(amounts);
});

const account = (fields) => ({
	machine: "",
	version: 1,
	spent: 0,
	added: 0,
	given: {},
	instances: 0,
	busy: 0,
	...fields,
});

test("limits that were set on both sides of a cut link add up to the later one", () => {
	const a = account({ added: 20, spent: 3, given: { b: 5 }, setting: { limit: 20, serial: 2 } });
	const b = account({ added: 20, spent: 5, setting: { limit: 30, serial: 3 } });
	expect(settingIn({ a, b })).toMatchObject({ by: "b", limit: 30 });
	const accounts = { a: { ...a, added: addedBy("a", { a, b }) }, b: { ...b, added: addedBy("b", { a, b }) } };
	expect([leftTo("a", accounts), leftTo("b", accounts)]).toEqual([12, 10]);
});

test("an account that is heard late or twice is no news", () => {
	const heard = { a: account({ version: 1 }), b: account({ version: 2 }), c: account({ version: 0 }) };
	const known = { a: account({ version: 2 }), b: account({ version: 2 }) };
	expect(newerAccounts(known, heard).map(([id]) => id)).toEqual(["c"]);
});
