import { FleetClient } from "../../client/fleet-client.ts";
import { specOf } from "../../protocol/instance-spec.ts";
import { oneLine, printable } from "../../protocol/text.ts";
import { describeFailure } from "../describe-failure.ts";
import type { SlashInvocation } from "../fleet/invocation.ts";
import { withSpinner } from "../fleet/spinner.ts";
import { announce, likeThisPi, thisInstance, withFleet } from "../fleet/this-pi.ts";
import { tell, warn } from "../warn.ts";

/** Starts an instance on `machine` with a copy of the files, and gives it the brief. This session stays as it is. */
export async function handOffTo(
	machine: string,
	write: () => Promise<string>,
	invocation: SlashInvocation,
): Promise<void> {
	const { ctx } = invocation;
	// The instance comes first, so that a machine that cannot take the work costs no request to the model.
	const started = await withSpinner(invocation, `Starting on ${oneLine(machine)}...`, () =>
		withFleet(invocation, async (fleet) => {
			const { thinking, ...inherited } = specOf((await thisInstance(fleet, ctx)) ?? {});
			return fleet.spawn({ ...inherited, ...likeThisPi(invocation, machine) });
		}),
	);
	const place = `You work in a copy of ${ctx.cwd}, without its ignored files. Where this brief names a path there, use the same file under ${started.cwd}.`;
	// Clearing up has to outlast a cancellation, so this client is not tied to the command.
	const fleet = new FleetClient();
	try {
		const brief = await write()
			.then((draft) => review(`${draft}\n\n${place}`, invocation))
			.catch(async (error) => {
				await fleet
					.remove(started.address, { force: true })
					.catch((cause) => warn(ctx, `${started.address} could not be removed. ${describeFailure(cause)}`));
				throw error;
			});
		await fleet.submit(started.address, brief);
	} finally {
		fleet.close();
	}
	tell(ctx, announce("Handed off to", started));
}

/** In Pi's terminal the person has the last word, and may cancel. */
async function review(draft: string, { ctx, signal, cancel }: SlashInvocation): Promise<string> {
	const brief =
		ctx.mode === "tui" ? ((await ctx.ui.editor("Edit the brief, then send it", printable(draft))) ?? "") : draft;
	if (!brief.trim()) cancel();
	signal.throwIfAborted();
	return brief;
}
