import type { Instance } from "../../protocol/instance.ts";
import { dollars, oneLine } from "../../protocol/text.ts";
import { tell } from "../warn.ts";
import type { Command } from "./invocation.ts";
import { nameOf, thisInstance, withFleet } from "./this-pi.ts";

function describe(instance: Instance, isThisOne: boolean): string {
	const { status, activity, reason, unreachableSince, questions, doing, lastOutcome, model, cost, cwd } = instance;
	const state = unreachableSince ? "unreachable" : (activity ?? (reason ? `${status} (${reason})` : status));
	const news = questions?.[0] ? `asks: ${questions[0].title}` : (doing ?? lastOutcome);
	const facts = [state, news && oneLine(news, 60), model, dollars(cost), cwd].filter(Boolean);
	return oneLine(`${nameOf(instance)}${isThisOne ? " (this one)" : ""}: ${facts.join(" · ")}`);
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
