// A Pi that release 0.1.0 started imports this path after an upgrade. Nothing else uses it.

import { withRemedy } from "../fleet/with-remedy.ts";
import { late } from "../late.ts";

export const handoff = withRemedy((await (await late()).handoff()).handoff);
