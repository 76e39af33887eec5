import type { PiProgram } from "../locate.ts";
import { canPreload } from "./launcher.ts";

/** Why this Pi starts cold, and what would change that. Undefined if it starts warm. */
export function whyStartsAreCold(pi: PiProgram, warmSpares: number, configFile: string) {
	if (!canPreload(pi)) {
		return {
			cause: `Cold: ${pi.path} is a binary or a wrapper, which cannot be loaded ahead of a start.`,
			fix: "Install Pi with its own installer or with npm, or set PI_FLEET_PI to its dist/bundle/cli.js.",
		};
	}
	if (warmSpares > 0) return undefined;
	return { cause: "Cold: warmSpares is 0.", fix: `To keep a Pi loaded, remove warmSpares from ${configFile}.` };
}
