import type { LAND_API } from "../../protocol/api/land.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { withProgress } from "../transfer/progress.ts";
import type { Sites } from "../transfer/site.ts";
import { land } from "./land.ts";
import type { PlannedLandings } from "./planned-landings.ts";
import { sync } from "./sync.ts";

export const landHandlers = (landings: PlannedLandings, sites: Sites): Handlers<typeof LAND_API> => ({
	land: (request, signal) => withProgress((report) => land(request, { sites, report, signal })),
	sync: (request, signal) => withProgress((report) => sync(request, { sites, report, signal })),
	async planLanding(request, signal) {
		await landings.add(request, sites, signal);
		return {};
	},
	landingsEnded: async ({ instanceId }, signal) => ({ waited: await landings.ended(instanceId, signal) }),
});
