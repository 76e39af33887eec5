import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../pi/package-root.ts";

const ROWS = [
	["cli", "demo"],
	["supervisor", "extension", "acp", "web"],
	["instance-agent", "radius", "client"],
	["state", "tasks", "mesh"],
	["sandbox"],
	["pi", "workspace"],
	["system"],
	["protocol"],
];
const folderOf = (path) => path.split("/")[0];
const rowOf = (path) => ROWS.findIndex((row) => row.includes(folderOf(path)));
/** These only pass a released Pi on to the extension's bundle. */
const FORWARDERS = ["client/start-supervisor.ts", "protocol/api/supervisor.ts"];
const sources = globSync(`{${ROWS.flat()}}/**/*.{ts,tsx,mjs}`, { cwd: PACKAGE_ROOT }).filter(
	(file) => !FORWARDERS.includes(file),
);

/** Read from the text, because a bundler does not see imports of types. */
function importsOf(file) {
	const found = readFileSync(join(PACKAGE_ROOT, file), "utf8").matchAll(
		/\b(?:from |import |import\()"(\.[^"]+\.(?:tsx?|mjs))"/g,
	);
	return [...found].map(([, path]) => join(dirname(file), path));
}

test("a folder imports only from rows below its own, so each can be read, tested and shipped without those above", () => {
	const imports = sources.flatMap((file) => importsOf(file).map((target) => ({ file, target })));
	const crossing = imports.filter(({ file, target }) => folderOf(file) !== folderOf(target));
	expect(crossing.length).toBeGreaterThan(100);
	expect(crossing.filter(({ file, target }) => rowOf(target) <= rowOf(file))).toEqual([]);
});

test("the editor bridge imports only the SDK, so it can hold no fleet logic", () => {
	const outside = sources
		.filter((file) => folderOf(file) === "acp")
		.flatMap(importsOf)
		.filter((file) => folderOf(file) !== "acp");
	expect([...new Set(outside)]).toEqual(["client/index.ts"]);
});

test("the web server reaches the fleet only through the SDK", () => {
	const imported = sources.filter((file) => folderOf(file) === "web").flatMap(importsOf);
	expect(imported).toContain("client/index.ts");
	const allowed = /^(web\/|client\/index\.ts|protocol\/(?!api|peer)|system\/(files|claim|listen)\.ts)/;
	expect(imported.filter((target) => !allowed.test(target))).toEqual([]);
});

test("no file imports itself through others, so each can be read after those that it imports", () => {
	const imports = new Map(sources.map((file) => [file, importsOf(file)]));
	const circular = sources.filter((file) => {
		const reached = new Set(imports.get(file));
		for (const other of reached) for (const next of imports.get(other) ?? []) reached.add(next);
		return reached.has(file);
	});
	expect(circular).toEqual([]);
});

const { metafile } = await build({
	absWorkingDir: PACKAGE_ROOT,
	entryPoints: [
		"cli/main.ts",
		"supervisor/main.ts",
		"instance-agent/main.ts",
		"radius/server/main.ts",
		"extension/index.ts",
		"web/page/main.tsx",
	],
	outdir: "unwritten",
	write: false,
	metafile: true,
	bundle: true,
	packages: "external",
	platform: "node",
	format: "esm",
});

/** Our files and the packages that `entry` loads. */
function loadedBy(entry, when) {
	const loaded = new Set([entry]);
	for (const file of loaded) {
		for (const { path, kind } of metafile.inputs[file]?.imports ?? []) {
			if (when === "ever" || kind !== "dynamic-import") loaded.add(path);
		}
	}
	return [...loaded];
}

const PI = "@earendil-works/";
const NETWORK = ["undici", "ws", "@peculiar/x509", "@nats-io/", "prom-client"];
const WEB = ["web/", "hono", "@hono/", "web-push", "uqr", "diff"];

test.each([
	{ entry: "supervisor/main.ts", when: "ever", banned: WEB, why: "the web server is a process of its own" },
	{ entry: "cli/main.ts", when: "at start", banned: WEB, why: "only `pi-fleet web` should wait for it" },
	{
		entry: "web/page/main.tsx",
		when: "ever",
		banned: ["zod", "client/", "web/server/", "node:"],
		why: "it runs in a browser",
	},
	{
		entry: "web/page/main.tsx",
		when: "at start",
		banned: ["markdown-it", "dompurify", "highlight.js"],
		why: "the first screen stays small",
	},
	{ entry: "supervisor/main.ts", when: "ever", banned: [PI], why: "Pi would double the daemon's memory" },
	{ entry: "supervisor/main.ts", when: "at start", banned: NETWORK, why: "a fleet on one machine pays for no network" },
	{
		entry: "instance-agent/main.ts",
		when: "ever",
		banned: [PI, ...NETWORK, "pino", "yaml", "workspace/index.ts", "workspace/pull/", "workspace/transaction/"],
		why: "every instance has one",
	},
	{
		entry: "cli/main.ts",
		when: "at start",
		banned: [PI, ...NETWORK, "pino", "yaml"],
		why: "every command would wait for it",
	},
	{
		entry: "radius/server/main.ts",
		when: "ever",
		banned: ["mesh/channel/", "mesh/pairing/", "radius/member/", "pi/", "workspace/", PI],
		why: "the relay must never hold plaintext",
	},
	{
		entry: "extension/index.ts",
		when: "ever",
		banned: ["client/", "workspace/", "tasks/"],
		why: "what loads late must come from the bundle, or an upgrade would mix two builds",
	},
	{
		entry: "extension/index.ts",
		when: "ever",
		banned: ["zod", "yaml"],
		why: "every Pi would wait for it, and one in a terminal also waits for the renderers",
	},
])("$entry does not load $banned $when: $why", ({ entry, when, banned }) => {
	const loaded = loadedBy(entry, when);
	expect(loaded.length).toBeGreaterThan(3);
	expect(loaded.filter((path) => banned.some((prefix) => path.startsWith(prefix)))).toEqual([]);
});

test("the package ships every file that the extension imports, since Pi runs it from source", () => {
	const { files } = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));
	const shipped = sources.filter((file) => files.includes(folderOf(file)));
	expect(shipped).toContain("extension/index.ts");
	expect(shipped.flatMap(importsOf).filter((target) => !files.includes(folderOf(target)))).toEqual([]);
});
