import type { ConversationUpdate, PiObject } from "../client/follow.ts";
import type { Invocation } from "./action.ts";
import { sparesMarks } from "./caller.ts";
import { type Report, safeJson, tell, write } from "./output.ts";
import { failureView } from "./views/instance.ts";
import { Transcript } from "./views/transcript.ts";

export type LogsFlags = { follow?: boolean; tail?: number; times?: boolean; peek?: boolean };

const isMessage = (update: ConversationUpdate): boolean =>
	update.kind === "entry" && (update.entry.type === "message" || update.entry.type === "custom_message");

/** Leaves out all but the last `count` messages of the first reading, and gives what it leaves out to `skip`. */
async function* lastMessages(
	updates: AsyncIterable<ConversationUpdate>,
	count: number,
	skip: (update: ConversationUpdate) => void,
): AsyncGenerator<ConversationUpdate> {
	let held: ConversationUpdate[] | undefined = [];
	let messages = 0;
	for await (const update of updates) {
		if (!held) yield update;
		else if (update.kind === "restart") {
			[held, messages] = [[], 0];
			yield update;
		} else if (update.kind === "caught_up") {
			yield* [...held, update];
			held = undefined;
		} else {
			held.push(update);
			if (isMessage(update) && ++messages > count) held.splice(0, held.findIndex(isMessage) + 1).forEach(skip);
		}
	}
}

export async function printLogs({
	fleet,
	args: [address = ""],
	options,
	json,
}: Invocation<LogsFlags>): Promise<Report | undefined> {
	const { follow, tail, times = Boolean(process.stdout.isTTY), peek = sparesMarks() } = options;
	const transcript = new Transcript({ times });
	// Reading the conversation marks these as read, and a prompt that failed before Pi took it is not in there.
	const before = json ? undefined : await fleet.status(address);
	const whole = fleet.conversation(address, { follow, peek });
	const entries: PiObject[] = [];
	for await (const update of tail ? lastMessages(whole, tail, (skipped) => transcript.textFor(skipped)) : whole) {
		if (!json) await write(transcript.textFor(update));
		else if (follow) await write(`${safeJson(JSON.stringify(update))}\n`);
		else if (update.kind === "entry") entries.push(update.entry);
		else if (update.kind === "restart") entries.length = 0;
		const runEnded = update.kind === "caught_up" || (update.kind === "event" && update.event.type === "agent_settled");
		if (follow && !json && runEnded) await write(transcript.endingOf(await fleet.status(address)));
	}
	if (before) {
		if (!follow) await write(transcript.endingOf(await fleet.status(address)));
		for (const failure of before.failures ?? []) tell(failureView(failure, before));
	}
	return follow ? undefined : { fields: { entries } };
}
