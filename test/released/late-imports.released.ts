// Reads the imports of both builds, to cover the code that running-pi.released.ts does not happen to run.
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { build } from "esbuild";
import { describe, expect, test } from "vitest";
import { scratchDir } from "../support/scratch-dir.ts";
import { CURRENT, install, RELEASES } from "./builds.ts";

/** The files that a released process reaches by path long after it started, and the exports that it takes from each. */
const LOADED_LATE = {
	"bin/run.cjs": [],
	"client/start-supervisor.ts": ["startSupervisor"],
	"dist/check-extension.js": ["default"],
	"dist/extension-late.ts": ["delegation", "listInstances", "cloneAndMove", "handoff", "failures"],
	"dist/guard-extension.js": ["default"],
	"extension/failure.ts": ["describeFailure"],
	"extension/fleet/branch.ts": ["clone", "move"],
	"extension/fleet/list.ts": ["list"],
	"extension/handoff/command.ts": ["handoff"],
	"extension/handoff/elsewhere.ts": ["handOffTo"],
	"extension/loan/index.ts": ["default"],
	"extension/subagent/child.ts": ["default"],
	"extension/subagent/copy-runner.ts": ["CopyRunner"],
	"extension/subagent/delegator.ts": ["Delegator"],
	"extension/subagent/reaper.ts": ["default"],
	"pi/launcher/parked.mjs": [],
	"pi/model-listing-extension.ts": ["default"],
	"extension/terminal-session/index.ts": ["default"],
	"protocol/api/supervisor.ts": ["SUPERVISOR_API"],
};
/** The extension imports this with `import()` too, but while Pi starts. */
const LOADED_AT_START = ["extension/subagent/render.ts"];

/** What a Pi imports the first time that each feature is used. */
const FIRST_USE = {
	"a subagent": ["extension/subagent/delegator.ts"],
	"an isolated subagent": ["extension/subagent/delegator.ts", "extension/subagent/copy-runner.ts"],
	"/fleet": ["extension/fleet/list.ts", "client/start-supervisor.ts"],
	"/fleet clone": ["extension/fleet/branch.ts", "protocol/api/supervisor.ts"],
	"/handoff": ["extension/handoff/command.ts"],
	"/handoff --to": ["extension/handoff/command.ts", "extension/handoff/elsewhere.ts", "protocol/api/supervisor.ts"],
	"a command that fails": ["extension/failure.ts"],
};

/** Rejects if a file is missing, or lacks an export that another imports. `resolve` may redirect a relative import. */
async function bundle(folder, entryPoints, resolve = undefined) {
	const redirect = { name: "redirect", setup: (bundler) => resolve && bundler.onResolve({ filter: /^\./ }, resolve) };
	const { metafile } = await build({
		absWorkingDir: folder,
		entryPoints,
		plugins: [redirect],
		bundle: true,
		packages: "external",
		platform: "node",
		format: "esm",
		outdir: "unwritten",
		write: false,
		metafile: true,
		logLevel: "silent",
	});
	return { files: Object.keys(metafile.inputs), exports: Object.values(metafile.outputs)[0].exports };
}

const skipLazy = ({ kind }) => (kind === "dynamic-import" ? { external: true } : undefined);

function installCurrent() {
	const packageDir = scratchDir();
	install(CURRENT, packageDir);
	return packageDir;
}

describe.each(RELEASES)("after the package of $name is replaced", (release) => {
	const isInRelease = (path) => existsSync(join(release.folder, path));

	test("every file that it loads late is shipped, with the exports that it uses", async () => {
		const packageDir = installCurrent();
		const paths = Object.keys(LOADED_LATE).filter(isInRelease);
		expect(paths).toContain("bin/run.cjs");
		expect(paths.filter((path) => !existsSync(join(packageDir, path)))).toEqual([]);
		for (const path of paths.filter((found) => LOADED_LATE[found].length > 0)) {
			expect((await bundle(packageDir, [path])).exports, path).toEqual(expect.arrayContaining(LOADED_LATE[path]));
		}
	});

	test("the list of those files covers every import() in its extension", () => {
		const imported = globSync("extension/**/*.ts", { cwd: release.folder }).flatMap((file) => {
			const found = readFileSync(join(release.folder, file), "utf8").matchAll(/\bimport\("(\.[^"]+)"\)/g);
			return [...found].map(([, path]) => join(dirname(file), path));
		});
		const isListed = (path) => path in LOADED_LATE && Object.values(FIRST_USE).flat().includes(path);
		expect(imported).toEqual(expect.arrayContaining(LOADED_AT_START));
		expect(imported.filter((path) => !isListed(path) && !LOADED_AT_START.includes(path))).toEqual([]);
	});

	// Pi keeps each module by its path, so a current file that imports a loaded path gets the released module.
	test.each(["nothing", ...Object.keys(FIRST_USE)])("a Pi that has used %s can link the other files", async (used) => {
		const packageDir = installCurrent();
		const imported = ["extension/index.ts", ...(FIRST_USE[used] ?? [])].filter(isInRelease);
		const { files: loaded } = await bundle(release.folder, imported, skipLazy);
		const notLoaded = Object.values(FIRST_USE)
			.flat()
			.filter((path) => isInRelease(path) && !loaded.includes(path));

		const linking = bundle(packageDir, [...new Set(notLoaded)], (request) => {
			if (request.importer.startsWith(release.folder)) return skipLazy(request);
			const path = relative(packageDir, join(request.resolveDir, request.path));
			return loaded.includes(path) ? { path: join(release.folder, path) } : undefined;
		});

		expect(
			await linking.then(
				() => [],
				({ errors }) => errors.map(({ text, location }) => `${location?.file}: ${text}`),
			),
		).toEqual([]);
	});
});
