// A Pi that release 0.1.0 started imports this path after an upgrade. Nothing else uses it.
import { late } from "../extension/late.ts";

export const { startSupervisor } = await (await late()).supervisorLauncher();
