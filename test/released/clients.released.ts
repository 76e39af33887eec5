import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { scratchDir } from "../support/scratch-dir.ts";
import { CURRENT, commandIn, loadFrom, manifestOf, RELEASES } from "./builds.ts";
import { useCommand, useSdk } from "./client-scenarios.ts";

const run = promisify(execFile);

/** Programs branch on these fields, so their values count as well as their types. */
const COMPARED_BY_VALUE = new Set("ok type code exitCode kind status reason lastOutcome role".split(" "));
/** These appear a moment after the reply that one might expect them in, so only the late `list` must have them. */
const FILLED_IN_LATER = new Set(["radiusPiId", "contextPercent"]);

/** One line for each field at any depth, such as `.status.instance.cost: number`. */
function fieldsOf(value, path = "", key = "") {
	if (value === undefined || (FILLED_IN_LATER.has(key) && !path.startsWith(".list."))) return [];
	if (Array.isArray(value)) return [`${path}: array`, ...value.flatMap((item) => fieldsOf(item, `${path}[]`))];
	if (value === null || typeof value !== "object") {
		return [`${path}: ${COMPARED_BY_VALUE.has(key) || value === null ? value : typeof value}`];
	}
	const inner = Object.entries(value).flatMap(([name, item]) => fieldsOf(item, `${path}.${name}`, name));
	return [`${path}: object`, ...inner];
}

const missingFrom = (found, promised) => [...new Set(promised).difference(new Set(found))];

/** Every command, alias and flag that `--help` shows, such as `spawn --label <>`. */
async function commandLinesOf(build, words = []) {
	const { stdout } = await run(process.execPath, [commandIn(build.folder), ...words, "--help"], { env: {} });
	const lines = [];
	for (const [, flags] of stdout.matchAll(/^ {2}(-\S+(?: \S+)*)/gm)) {
		const value = flags.includes("<") ? ["<>"] : [];
		for (const flag of flags.match(/(?<=^| )-[\w-]+/g)) lines.push([...words, flag, ...value].join(" "));
	}
	const commandSections = stdout.replace(/^Arguments:\n(?: .*\n)+/m, "");
	for (const [, names] of commandSections.matchAll(/^ {2}(?!help\b)([a-z][\w|-]*)/gm)) {
		for (const name of names.split("|")) lines.push([...words, name].join(" "));
		lines.push(...(await commandLinesOf(build, [...words, names.split("|")[0]])));
	}
	return lines;
}

/** Each export of each entry point, with the methods of those that are classes. */
function exportsOf(build) {
	return Object.keys(manifestOf(build.folder).exports).flatMap((entry) => {
		const specifier = join("pi-fleet", entry);
		return Object.entries(loadFrom(build, specifier)).flatMap(([name, value]) => [
			`${specifier} ${name}: ${typeof value}`,
			...Object.getOwnPropertyNames(value.prototype ?? {}).map((method) => `${specifier} ${name}.${method}`),
		]);
	});
}

/** The names that a declaration file exports, as TypeScript's compiler writes them. */
function declaredIn(file) {
	const text = readFileSync(file, "utf8");
	const found = (pattern) => [...text.matchAll(pattern)].map(([, match]) => match);
	return [
		...found(/^export (?:declare )?(?:type|interface|class|function|const) (\w+)/gm),
		...found(/^export (?:type )?\{(.*?)\}/gm).flatMap((list) => list.match(/\w+(?=\s*(,|$))/g) ?? []),
		...found(/^export \* from "(.*)\.ts"/gm).flatMap((path) => declaredIn(join(dirname(file), `${path}.d.ts`))),
	];
}

describe.each(RELEASES)("programs written for $name", (release) => {
	describe.each([
		{ through: "command", use: useCommand },
		{ through: "SDK", use: useSdk },
	])("through the $through", ({ use }) => {
		let promised: string[] | undefined;

		test.each([release, CURRENT])("get every released field from a current fleet with client $name", async (client) => {
			promised ??= fieldsOf(await use({ client: release, fleet: release }));
			expect(promised).toContainEqual(expect.stringMatching(/^\.status.*\.cost: number$/));
			expect(missingFrom(fieldsOf(await use({ client, fleet: CURRENT })), promised)).toEqual([]);
		});
	});

	test("find every command and flag", async () => {
		const [promised, found] = await Promise.all([release, CURRENT].map((build) => commandLinesOf(build)));
		expect(promised).toEqual(expect.arrayContaining(["ls", "logs -f", "spawn --on <>", "radius serve --listen <>"]));
		expect(missingFrom(found, promised)).toEqual([]);
	});

	test("find every export and method", () => {
		const promised = exportsOf(release);
		expect(promised).toEqual(
			expect.arrayContaining(["pi-fleet FleetClient.spawn", "pi-fleet/agents registerAgents: function"]),
		);
		expect(missingFrom(exportsOf(CURRENT), promised)).toEqual([]);
	});

	test("find every exported type", async () => {
		const typesOf = ({ folder }, entry) => join(folder, manifestOf(folder).exports[entry].types);
		const imports = Object.keys(manifestOf(release.folder).exports).map((entry) => {
			const names = declaredIn(typesOf(release, entry));
			return `export type { ${names.join(", ")} } from "${typesOf(CURRENT, entry).replace(/\.d\.ts$/, ".js")}";`;
		});
		expect(imports[0]).toMatch(/\bInstance\b.*\bSpawnOptions\b/);
		const cwd = scratchDir();
		writeFileSync(join(cwd, "program.mts"), imports.join("\n"));
		const tsc = join(CURRENT.folder, "node_modules/.bin/tsc");
		const flags = ["--noEmit", "--skipLibCheck", "--module", "nodenext", "program.mts"];
		const { stdout, code = 0 } = await run(tsc, flags, { cwd }).catch((error) => error);
		expect({ stdout, code }).toEqual({ stdout: "", code: 0 });
	});
});
