import { mkdirSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { endedAs } from "../../protocol/instance.ts";
import { Journal } from "../../state/journal.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const prompt = (commandId, position) => ({ commandId, text: `do ${commandId}`, position });

test("the queue survives in order, and never holds a prompt that has an outcome", () => {
	const dir = scratchDir();
	const journal = new Journal(dir);
	journal.saveOutcome("ran", endedAs("answered"));
	// As after a crash between writing an outcome and removing its prompt, and another in the middle of a write.
	for (const each of [prompt("ran", 1), prompt("z", 2), prompt("a", 10)]) journal.enqueue(each);
	writeFileSync(join(dir, "queue/half.json.123"), JSON.stringify(prompt("half", 3)));
	expect(new Journal(dir).queue()).toEqual([prompt("z", 2), prompt("a", 10)]);

	journal.abandonQueue("It was stopped.");
	expect(journal.queue()).toEqual([]);
	expect(journal.outcome("z")).toMatchObject({ kind: "interrupted", error: "It was stopped." });
	expect(journal.outcome("ran").kind).toBe("answered");
});

test("progress reads back, and as nothing when it is damaged", () => {
	const dir = scratchDir();
	const journal = new Journal(dir);
	const progress = { tag: "t", conversation: { cwd: "/", cost: 1 }, answer: "a\u2028b" };
	journal.saveProgress(progress);
	expect(journal.progress()).toEqual(progress);
	writeFileSync(join(dir, "progress.json"), "{");
	expect(journal.progress()).toBeUndefined();
});

test("only the oldest outcomes are forgotten", () => {
	const dir = scratchDir();
	const outcomes = join(dir, "outcomes");
	mkdirSync(outcomes);
	const names = Array.from({ length: 400 }, (_, index) => `${index}.json`);
	names.forEach((name, seconds) => {
		writeFileSync(join(outcomes, name), "");
		utimesSync(join(outcomes, name), seconds, seconds);
	});
	new Journal(dir).forgetOldOutcomes();
	expect(readdirSync(outcomes).sort()).toEqual(names.slice(-256).sort());
});
