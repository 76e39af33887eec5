import * as fc from "fast-check";
import { expect, test } from "vitest";
import { EventLog } from "../../instance-agent/event-log.ts";
import { KIB, MIB } from "../../protocol/limits.ts";
import { forAll } from "../support/properties.ts";

const { signal } = new AbortController();
const eventsOf = async (batches) => (await Array.fromAsync(batches)).flatMap(({ events }) => events);

function appendMib(log, count) {
	for (let n = 0; n < count; n++) log.append("x".repeat(MIB));
}

test("from any cursor, a watcher gets each later event once, in order, and no one else's responses", () => {
	const event = fc.record({
		size: fc.constantFrom(1, 50 * KIB, 200 * KIB),
		to: fc.constantFrom(undefined, "me", "you"),
	});
	return forAll([fc.array(event), fc.nat(10)], async (events, seq) => {
		const log = new EventLog("run");
		const watching = eventsOf(log.after({ run: "run", seq }, "me", signal));
		for (const { size, to } of events) await log.append("x".repeat(size), to);
		await log.close(signal);
		const expected = events.flatMap(({ size, to }, index) =>
			index < seq || to === "you" ? [] : [[index + 1, size, to === "me"]],
		);
		expect((await watching).map(({ seq, json, response = false }) => [seq, json.length, response])).toEqual(expected);
	});
});

test("a cursor from an earlier Pi yields nothing, and one that is too old is refused", async () => {
	const log = new EventLog("run");
	appendMib(log, 20);
	await log.close(signal);
	const after = (cursor) => eventsOf(log.after(cursor, undefined, signal));
	expect(await after({ run: "earlier", seq: 0 })).toEqual([]);
	await expect(after({ run: "run", seq: 0 })).rejects.toMatchObject({ code: "watcher_behind" });
	expect((await after(log.cursorAt(0))).map(({ seq }) => seq)).toEqual([14, 15, 16, 17, 18, 19, 20]);
});

test("a connected watcher may lag beyond the replay window, and is cut off before memory runs away", async () => {
	const log = new EventLog("run");
	const slow = log.after(log.cursorAt(), undefined, signal);
	const first = slow.next();
	appendMib(log, 40);
	await first;
	expect((await slow.next()).value.cursor.seq).toBe(2);
	appendMib(log, 20);
	await expect(slow.next()).rejects.toMatchObject({ code: "watcher_behind" });
	expect(log.lastSeq - log.cursorAt(0).seq).toBeLessThan(8);
});

test("closing gives up on a watcher that does not read", async () => {
	const log = new EventLog("run");
	log.append("{}");
	await log.after(log.cursorAt(0), undefined, signal).next();
	const patience = AbortSignal.timeout(10);
	await log.close(patience);
	expect(patience.aborted).toBe(true);
});
