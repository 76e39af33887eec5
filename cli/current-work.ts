import type { FleetClient } from "../client/fleet-client.ts";
import { hasCode, messageOf } from "../protocol/errors.ts";
import type { Instance } from "../protocol/instance.ts";
import { oneLine, shellWord } from "../protocol/text.ts";
import { tell } from "./output.ts";
import { nameOf } from "./views/instance.ts";

const PATIENCE_SECONDS = 15;

/** Replaces the stored summary of an instance's work with what the files show now. If it cannot, it says so. */
export async function withCurrentWork(fleet: FleetClient, instance: Instance): Promise<Instance> {
	if (!instance.origin || instance.movedTo || instance.unreachableSince) return instance;
	const name = shellWord(oneLine(nameOf(instance)));
	const signal = AbortSignal.timeout(PATIENCE_SECONDS * 1000);
	try {
		const checked = await fleet.checkWork(instance.address, { signal });
		if (checked.work?.found === false)
			tell(`Work that was pulled is missing from your checkout. \`pi-fleet pull ${name} --again\` brings it back.`);
		return { ...checked, keptAwakeBy: instance.keptAwakeBy };
	} catch (error) {
		const cause = signal.aborted ? `That took over ${PATIENCE_SECONDS} s.` : oneLine(messageOf(error));
		// A release that cannot check has no summary to be wrong.
		if (!hasCode(error, "incompatible") || instance.work)
			tell(`Warning: the work of ${name} is shown as it was last measured, since it could not be checked. ${cause}`);
		return instance;
	}
}
