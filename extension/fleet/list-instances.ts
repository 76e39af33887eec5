import { stripVTControlCharacters } from "node:util";
import { truncateToWidth } from "@earendil-works/pi-tui";
import type { Instance } from "../../protocol/instance.ts";
import { dollars, oneLine } from "../../protocol/text.ts";
import { tell } from "../warn.ts";
import type { Command } from "./invocation.ts";
import { nameOf, thisInstance, withFleet } from "./this-pi.ts";

/** Pi indents a notification, so a line must be a little narrower than the terminal. */
const MARGIN = 4;
const DEFAULT_COLUMNS = 80;

/** The most useful facts come first, since the line is cut to the terminal's width. */
function describe(instance: Instance, isThisOne: boolean): string {
	const { status, activity, reason, unreachableSince, questions, doing, lastOutcome, task, model, cost, cwd } =
		instance;
	const state = unreachableSince ? "unreachable" : (activity ?? (reason ? `${status} (${reason})` : status));
	const news = questions?.[0] ? `asks: ${questions[0].title}` : (doing ?? lastOutcome);
	const facts = [
		state,
		news && oneLine(news, 60),
		dollars(cost) + (instance.subscription ? " (sub)" : ""),
		task && oneLine(task, 40),
		model,
		cwd,
	].filter(Boolean);
	const line = oneLine(`${nameOf(instance)}${isThisOne ? " (this one)" : ""}: ${facts.join(" · ")}`);
	return stripVTControlCharacters(truncateToWidth(line, (process.stdout.columns || DEFAULT_COLUMNS) - MARGIN, "…"));
}

export const list: Command = (_args, invocation) =>
	withFleet(invocation, async (fleet) => {
		const { ctx } = invocation;
		const [{ instances, warnings }, self] = await Promise.all([
			fleet.list({ allMachines: true }),
			thisInstance(fleet, ctx),
		]);
		const lines = instances.map((instance) => describe(instance, instance.address === self?.address));
		const text = lines.join("\n") || "There are no instances. /fleet clone makes one from this conversation.";
		tell(ctx, [text, ...warnings.map((warning) => oneLine(warning))].join("\n"));
	});
