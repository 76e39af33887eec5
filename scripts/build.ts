// Usage: build [--types]. Installing from git runs this too, on any Node and perhaps without the dev dependencies.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { type BuildOptions, build, type Plugin } from "esbuild";

/** Importing one of Node's modules runs all its lazy getters, which load dozens more. Requiring it does not. */
const requireBuiltins: Plugin = {
	name: "require-builtins",
	setup(bundler) {
		bundler.onResolve({ filter: /^[\w:/]+$/ }, ({ path, kind }) =>
			kind === "import-statement" && isBuiltin(path) ? { path, namespace: "builtin" } : undefined,
		);
		bundler.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => {
			const builtin = `process.getBuiltinModule("${path}")`;
			// esbuild inspects each own property, and for node:util even that loads modules. It skips inherited ones.
			return { contents: `module.exports = ${path === "node:util" ? `Object.create(${builtin})` : builtin};` };
		});
	},
};

// Bundled CommonJS libraries expect these.
const COMMONJS = `const require = process.getBuiltinModule("module").createRequire(import.meta.url);
const __filename = import.meta.filename, __dirname = import.meta.dirname;`;
const PROGRAM = { banner: { js: COMMONJS }, plugins: [requireBuiltins] };

/** Each is bundled with its libraries, because loading hundreds of small files would dominate start-up. */
const BUNDLES: Record<string, BuildOptions & { source: string }> = {
	// The others log stack traces, which have to stay readable.
	cli: { source: "cli/main.ts", ...PROGRAM, minify: true },
	supervisor: { source: "supervisor/main.ts", ...PROGRAM },
	"instance-agent": { source: "instance-agent/main.ts", ...PROGRAM },
	"end-command": { source: "supervisor/inside/end-command.ts", ...PROGRAM, splitting: false },
	// proxy-chain tells its errors apart by the name of their class.
	sandbox: { source: "sandbox/runner/main.ts", ...PROGRAM, splitting: false, keepNames: true },
	"sandbox-entry": { source: "sandbox/runner/entry.ts", ...PROGRAM, splitting: false },
	radius: { source: "radius/server/main.ts", ...PROGRAM },
	sdk: { source: "client/index.ts", ...PROGRAM },
	"guard-extension": { source: "instance-agent/guard-extension.ts" },
	"check-extension": { source: "tasks/check-extension.ts", splitting: false },
	"agents-api": { source: "extension/agents-api.ts" },
	// One file, so that an upgrade can never mix two builds. Pi compiles it, which would be slow with its libraries inside.
	"extension-late": {
		source: "extension/late-entry.ts",
		splitting: false,
		packages: "external",
		outExtension: { ".js": ".ts" },
	},
};

const COMMON: BuildOptions = {
	bundle: true,
	platform: "node",
	format: "esm",
	target: "node22",
	external: ["@earendil-works/*", "bufferutil", "utf-8-validate"],
};

function digestOf(folder: string): string {
	const digest = createHash("sha256");
	for (const path of readdirSync(folder, { recursive: true, encoding: "utf8" }).sort()) {
		if (statSync(`${folder}/${path}`).isFile()) digest.update(readFileSync(`${folder}/${path}`));
	}
	return digest.digest("hex");
}

/** A package that needs no node_modules, with all that a running Pi reads of ours, under the same paths. See pi/package-copy.ts. */
async function buildStandalone(outdir: string): Promise<void> {
	await build({
		...COMMON,
		entryPoints: {
			"extension/index": "extension/index.ts",
			"extension/subagent/child": "extension/subagent/child.ts",
			"extension/subagent/reaper": "extension/subagent/reaper.ts",
			"extension/terminal-session/index": "extension/terminal-session/index.ts",
			"dist/extension-late": "extension/late-entry.ts",
		},
		outdir,
		outExtension: { ".js": ".ts" },
		external: [...(COMMON.external ?? []), "typebox", "typebox/*"],
	});
	for (const path of [
		"agents",
		"prompts",
		"skills",
		"pi/launcher/parked.mjs",
		"dist/guard-extension.js",
		"dist/check-extension.js",
	]) {
		cpSync(path, `${outdir}/${path}`, { recursive: true });
	}
	const { name, version, type, pi } = JSON.parse(readFileSync("package.json", "utf8"));
	writeFileSync(`${outdir}/package.json`, JSON.stringify({ name, version, type, pi, build: digestOf(outdir) }));
}

/** The browser's page. All but the first screen is in chunks that load when they are needed. */
async function buildPage(outdir: string): Promise<void> {
	const browser: BuildOptions = {
		bundle: true,
		minify: true,
		outdir,
		target: ["chrome123", "firefox120", "safari17.5"],
	};
	const { metafile } = await build({
		...browser,
		entryPoints: { page: "web/page/main.tsx", style: "web/page/styles/index.css" },
		...{ entryNames: "[name]-[hash]", chunkNames: "part-[hash]", format: "esm", splitting: true, metafile: true },
		...{ jsx: "automatic", jsxImportSource: "preact" },
		alias: { react: "preact/compat", "react-dom": "preact/compat" },
	});
	const [style, page] = ["style", "page"].map((name) =>
		Object.entries(metafile.outputs).find(([path]) => path.startsWith(`${outdir}/${name}-`)),
	);
	const url = (path = "") => path.slice(outdir.length);
	const shared = page?.[1].imports.filter(({ kind }) => kind === "import-statement") ?? [];
	const tags = [
		`<link rel="stylesheet" href="${url(style?.[0])}">`,
		`<script type="module" src="${url(page?.[0])}"></script>`,
		...shared.map(({ path }) => `<link rel="modulepreload" href="${url(path)}">`),
	];
	cpSync("web/static", outdir, { recursive: true });
	const html = readFileSync("web/static/index.html", "utf8");
	writeFileSync(`${outdir}/index.html`, html.replace("<!-- bundle -->", tags.join("")));
	const files = ["/", "/icon.svg", ...Object.keys(metafile.outputs).map(url)];
	const define = { PAGE_FILES: JSON.stringify(files) };
	await build({ ...browser, entryPoints: ["web/worker/service-worker.ts"], define });
}

rmSync("dist", { recursive: true, force: true });
await Promise.all(
	Object.entries(BUNDLES).map(([name, { source, ...options }]) =>
		build({
			entryPoints: { [name]: source },
			outdir: "dist",
			chunkNames: `${name}-[hash]`,
			splitting: true,
			...COMMON,
			...options,
		}),
	),
);

await Promise.all([buildStandalone("dist/standalone"), buildPage("dist/web")]);
writeFileSync("dist/build-id", digestOf("dist").slice(0, 12));

// Pi installs a git source without TypeScript, and has no use for declarations.
const TSC = "node_modules/.bin/tsc";
if (process.argv.includes("--types") && existsSync(TSC)) {
	execFileSync(TSC, ["--project", "tsconfig.types.json"], { stdio: "inherit" });
}
