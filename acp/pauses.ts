import { attentionFor, type FleetClient } from "../client/index.ts";

const PAUSED = "\n\nPaused at its total budget. `pi-fleet inbox` shows the command that raises it.\n\n";

/** Says once that a total has paused the run, which would otherwise look like a model that never answers. */
export async function tellOfPauses(
	fleet: FleetClient,
	address: string,
	say: (text: string) => Promise<void>,
	signal: AbortSignal,
): Promise<void> {
	let told: string | undefined;
	for await (const instance of fleet.track(address, { signal })) {
		const pause = attentionFor(instance).find((need) => need.kind === "budget" && need.total)?.key;
		if (pause && pause !== told) await say(PAUSED);
		told = pause;
	}
}
