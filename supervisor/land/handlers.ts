import type { LAND_API } from "../../protocol/api/land.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { locateFiles } from "../pull/follow-move.ts";
import { withProgress } from "../transfer/progress.ts";
import type { Sites } from "../transfer/site.ts";
import type { CallOffs } from "./call-offs.ts";
import { land } from "./land.ts";
import type { PlannedLandings } from "./planned-landings.ts";
import { sync } from "./sync.ts";

export const landHandlers = (
	{ landings, callOffs }: { landings: PlannedLandings; callOffs: CallOffs },
	sites: Sites,
): Handlers<typeof LAND_API> => ({
	land: (request, signal) =>
		withProgress(async (report) => {
			const { instance } = await locateFiles(request.instance, sites, signal);
			return callOffs.allow(instance.id, (calledOff) => land(request, { sites, report, signal }, { calledOff }));
		}),
	sync: (request, signal) => withProgress((report) => sync(request, { sites, report, signal })),
	async planLanding(request, signal) {
		await landings.add(request, sites, signal);
		return {};
	},
	landingsEnded: async ({ instanceId }, signal) => ({ waited: await landings.ended(instanceId, signal) }),
});
