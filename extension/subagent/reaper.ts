// The extension that the watchdog runs once a parent has died.
import { endChildPi } from "../../pi/end-pi.ts";
import { agentDirOf } from "../../pi/trust.ts";

export default async function reap(): Promise<never> {
	const tag = process.env.PI_FLEET_REAP;
	if (tag) await endChildPi(tag, agentDirOf(process.env));
	process.exit(0);
}
