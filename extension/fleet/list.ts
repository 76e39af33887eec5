// A Pi that release 0.1.0 started imports this path after an upgrade. Nothing else uses it.
import { late } from "../late.ts";
import { withRemedy } from "./with-remedy.ts";

export const list = withRemedy((await (await late()).listInstances()).list);
