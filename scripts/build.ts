import { rmSync } from "node:fs";
import { build } from "esbuild";

/** Each is bundled with its libraries, because loading hundreds of small files would dominate start-up. */
const BUNDLES = {
	cli: "cli/main.ts",
	supervisor: "supervisor/main.ts",
	"instance-agent": "instance-agent/main.ts",
	"guard-extension": "instance-agent/guard-extension.ts",
	sdk: "client/index.ts",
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
			banner: name === "guard-extension" ? {} : { js: COMMONJS },
		}),
	),
);
