// The extension that the watchdog runs once a parent has died.
import { endProcesses } from "../../system/process-tree.ts";

export default async function reap(): Promise<never> {
	const tag = process.env.PI_FLEET_REAP;
	if (tag) await endProcesses(tag);
	process.exit(0);
}
