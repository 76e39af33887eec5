import { mkdirSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { Environment } from "../pi/environment.ts";
import { PI_PACKAGE } from "../pi/locate.ts";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import type { ScriptedModel } from "./scripted-model.ts";

/** A folder with another Pi in its node_modules, for testing against an older release. */
const OTHER_PI = process.env.SCRATCH_PI_PREFIX;
export const PI_SCRIPT = join(OTHER_PI ?? PACKAGE_ROOT, "node_modules", PI_PACKAGE, "dist/bundle/cli.js");
export const FLEET_BIN = join(PACKAGE_ROOT, "bin/pi-fleet.cjs");

export type ScratchHome = { home: string; agentDir: string; stateDir: string; project: string; env: Environment };

/** A throw-away home with an empty project, and a clean, offline environment in which Pi knows only `model`. */
export function makeScratchHome(model: ScriptedModel): ScratchHome {
	const home = realpathSync(mkdtempSync(join(tmpdir(), "pi-fleet-")));
	const agentDir = join(home, ".pi/agent");
	const project = join(home, "project");
	model.install(agentDir);
	mkdirSync(project);
	const env = {
		HOME: home,
		PATH: `${dirname(process.execPath)}:/usr/local/bin:/usr/bin:/bin`,
		// Node's compile cache and Pi's extension cache live here, and a cold one doubles each start.
		TMPDIR: tmpdir(),
		LANG: "C.UTF-8",
		PI_OFFLINE: "1",
		// A supervisor that has a radius key and no fleet would otherwise dial the public radius. Nothing listens on port 0.
		PI_RADIUS_URL: "http://127.0.0.1:0",
		...(OTHER_PI && { PI_FLEET_PI: PI_SCRIPT }),
		// The test suite sets this to start its processes sooner.
		...(process.env.SCRATCH_NODE_OPTIONS && { NODE_OPTIONS: process.env.SCRATCH_NODE_OPTIONS }),
	};
	return { home, agentDir, stateDir: join(home, ".pi/orchestrator"), project, env };
}
