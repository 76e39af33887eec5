import { existsSync, rmSync } from "node:fs";
import { build } from "esbuild";

/** Each is bundled with its libraries, because loading hundreds of small files would dominate start-up. */
const PROGRAMS = {
	cli: "cli/main.ts",
	supervisor: "supervisor/main.ts",
	"instance-agent": "instance-agent/main.ts",
};

rmSync("dist", { recursive: true, force: true });
for (const [name, source] of Object.entries(PROGRAMS).filter(([, path]) => existsSync(path))) {
	await build({
		entryPoints: { [name]: source },
		outdir: "dist",
		bundle: true,
		splitting: true,
		platform: "node",
		format: "esm",
	});
}
