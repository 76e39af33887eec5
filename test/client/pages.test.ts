import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { writeLongSession } from "../support/long-session.ts";

test("the pages of a conversation add up to its active branch, whether or not Pi runs", async () => {
	const { client, spawn, home, project } = await startFleet();
	const session = join(home, "long.jsonl");
	const turns = writeLongSession(session, project, 300_000);
	// The last two turns are left on a branch of their own, and one line is longer than a chunk.
	const message = { role: "user", content: "é".repeat(100_000), timestamp: 1 };
	const entry = { type: "message", id: "branch", parentId: `e${4 * (turns - 2)}`, message };
	appendFileSync(session, `${JSON.stringify(entry)}\n`);
	await spawn("api", { session });

	async function read(options) {
		const updates = await Array.fromAsync(client.conversation("api", options));
		return { entries: updates.flatMap(({ entry }) => entry ?? []), earlier: updates.at(-1).earlier };
	}
	for (const step of [() => {}, () => client.stop("api")]) {
		await step();
		const pages = [await read({ pageBytes: 20_000 })];
		while (pages[0].earlier) pages.unshift(await read({ pageBytes: 20_000, before: pages[0].earlier }));
		expect(pages.length).toBeGreaterThan(10);
		expect(pages.flatMap(({ entries }) => entries)).toEqual((await read({})).entries);
		expect(pages.map(({ entries }) => entries[0].message.role)).not.toContain("toolResult");
	}
	await expect(read({ pageBytes: 1, before: "nonsense" })).rejects.toMatchObject({ code: "bad_request" });
});
