// Every Pi with this package pays for this file and its static imports, so the real work is imported on first use.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { packageFile } from "../pi/package-copy.ts";
import { registerAgents } from "./agents-api.ts";
import { registerBackground } from "./background/register.ts";
import { registerCommands } from "./fleet/commands.ts";
import { registerTools } from "./subagent/tools.ts";

const CLAIM = "pi-fleet:claim";

export default async function piFleet(pi: ExtensionAPI): Promise<void> {
	if (isSecondCopy(pi)) return;
	// These are the user's agents even when a project installed us: they are no prompts of the repository's.
	registerAgents(pi, packageFile("agents"), { source: "user" });
	const background = registerBackground(pi);
	registerCommands(pi, background);
	await registerTools(pi, background);
}

/** An instance gets the supervisor's copy of this package, and the user may have installed another. */
function isSecondCopy(pi: ExtensionAPI): boolean {
	const claim = { taken: false };
	pi.events.emit(CLAIM, claim);
	if (!claim.taken) pi.events.on(CLAIM, (later) => Object.assign(later as object, { taken: true }));
	return claim.taken;
}
