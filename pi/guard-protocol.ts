// How the guard extension in an instance's Pi talks to the instance-agent and to pi-fleet's own extension.
// After an upgrade a new guard can meet an old agent, which would show a dialog with an unknown title to the user.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/** The keys of the guard's statuses, and the titles of its dialogs. */
export const GUARD = {
	session: "pi-fleet:session",
	spent: "pi-fleet:spent",
	maySwitch: "pi-fleet:may-switch",
	maySpend: "pi-fleet:may-spend",
};

/** The message of a `maySpend` dialog about a request that is not a turn. Refusing it leaves the run alone. */
export const SIDE_REQUEST = "side request";

/** An event on Pi's bus, under the name `GUARD.maySpend`. The guard fills in its answer. */
export type SpendQuestion = { allowed?: Promise<boolean> };

/** Whether the budget allows an extension's own request to a model. A Pi that is not an instance has no budget. */
export async function budgetAllowsRequest(pi: ExtensionAPI): Promise<boolean> {
	const question: SpendQuestion = {};
	pi.events.emit(GUARD.maySpend, question);
	return question.allowed ?? true;
}
