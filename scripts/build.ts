// Usage: build [--types]. Installing from git runs this too, on any Node and perhaps without the dev dependencies.
import { execFileSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { build } from "esbuild";

/** Each is bundled with its libraries, because loading hundreds of small files would dominate start-up. */
const BUNDLES = {
	cli: "cli/main.ts",
	supervisor: "supervisor/main.ts",
	"instance-agent": "instance-agent/main.ts",
	"guard-extension": "instance-agent/guard-extension.ts",
	radius: "radius/server/main.ts",
	sdk: "client/index.ts",
	"agents-api": "extension/agents-api.ts",
};

// Bundled CommonJS libraries expect these.
const COMMONJS = `import { createRequire as __createRequire } from "node:module";
const require = __createRequire(import.meta.url), __filename = import.meta.filename, __dirname = import.meta.dirname;`;

rmSync("dist", { recursive: true, force: true });
await Promise.all(
	Object.entries(BUNDLES).map(([name, source]) =>
		build({
			entryPoints: { [name]: source },
			outdir: "dist",
			chunkNames: `${name}-[hash]`,
			bundle: true,
			splitting: true,
			platform: "node",
			format: "esm",
			target: "node22",
			external: ["@earendil-works/*", "bufferutil", "utf-8-validate"],
			banner: name === "guard-extension" || name === "agents-api" ? {} : { js: COMMONJS },
		}),
	),
);

// Pi installs a git source without TypeScript, and has no use for declarations.
const TSC = "node_modules/.bin/tsc";
if (process.argv.includes("--types") && existsSync(TSC)) {
	execFileSync(TSC, ["--project", "tsconfig.types.json"], { stdio: "inherit" });
}
