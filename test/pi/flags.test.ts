import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { acceptArgs, argsForLaterStarts, parseFlags, toArgs } from "../../pi/flags.ts";
import { forAll } from "../support/properties.ts";
import { scratchDir } from "../support/scratch-dir.ts";

test.each([
	{ args: ["--api-key", "sk-secret"], remedy: "envCommand" },
	{ args: ["--verbose", "--api-key=sk-secret"], remedy: "envCommand" },
	{ args: ["-c"], remedy: "spawn --session" },
	{ args: ["--no-session"], remedy: "spawn --session" },
	{ args: ["--mode", "json"], remedy: "RPC mode" },
	{ args: ["--model", "m", "hello"], remedy: "--prompt" },
])("$args is refused, without repeating a key", ({ args, remedy }) => {
	const refusal = { remedy: expect.stringContaining(remedy), message: expect.not.stringContaining("sk-secret") };
	expect(() => acceptArgs(args, "/")).toThrow(expect.objectContaining(refusal));
});

test("paths are anchored, and text, package names and values that look like flags are left alone", () => {
	const dir = scratchDir();
	const file = join(dir, "x.md");
	writeFileSync(file, "");
	expect(acceptArgs(["-e", "x.md", "--system-prompt", "x.md"], dir)).toEqual([
		"--extension",
		file,
		"--system-prompt",
		file,
	]);
	const untouched = [
		"--extension",
		"npm:kit",
		"--append-system-prompt",
		"--print",
		"--name",
		"x.md",
		"--system-prompt",
		".",
	];
	expect(acceptArgs(untouched, dir)).toEqual(untouched);
});

test("a later start keeps restrictions, and drops what the session remembers", () => {
	const args = ["--model", "m", "-t", "read", "--thinking", "high", "--plan", "-n", "name", "-nt"];
	expect(argsForLaterStarts(args)).toEqual(["--tools", "read", "--plan", "--no-tools"]);
});

test("parsing loses no word and moves none", () =>
	forAll([fc.array(fc.constantFrom("--model", "--tools", "--plan", "--a=b", "-z", "word", ""))], (args) =>
		expect(toArgs(parseFlags(args))).toEqual(args),
	));

test("a stray word is refused as one, even if every object has a property of that name", () => {
	expect(() => acceptArgs(["constructor"], "/")).toThrow("Pi's argument constructor cannot be used");
});
