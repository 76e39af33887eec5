import { expect } from "vitest";
import { readSession } from "./fleet.ts";
import { delegatingScript, taskOf } from "./pi-parent.ts";

const HEADING = "## Background subagent";

/** The task of the latest packet, since a fork and a follow-up have earlier messages. */
export const lastTaskOf = (turn) =>
	taskOf({
		textsOf: () =>
			turn
				.textsOf("user")
				.filter((text) => text.endsWith("</task>"))
				.slice(-1),
	});

/** As `delegatingScript`. A parent answers results with "noted", and a child's task is that of its latest packet. */
export function backgroundScript(turn) {
	if (turn.prompt.startsWith(HEADING)) return turn.reply("noted");
	if (turn.toolNames.length === 0) return turn.reply("A summary.");
	const prompt = turn.prompt.endsWith("</task>") ? lastTaskOf(turn) : turn.prompt;
	const { toolResult } = turn;
	return delegatingScript({
		prompt,
		toolResult,
		textsOf: () => [],
		reply: turn.reply.bind(turn),
		callTool: turn.callTool.bind(turn),
	});
}

export const callText = (tool, input) => `call ${tool} ${JSON.stringify(input)}`;
export const inBackground = (input) => callText("subagent", { background: true, ...input });

export const childTurn = (model, task) => model.nextTurn((turn) => lastTaskOf(turn) === task);
/** The request in which the parent first reads a result with this text. */
export const resultTurn = (model, text) =>
	model.nextTurn(({ prompt }) => prompt.startsWith(HEADING) && prompt.includes(text));

/** The text of each message with results that a session file holds. */
export const resultsIn = (file) =>
	readSession(file)
		.filter(({ customType }) => customType === "pi-fleet.subagent-results")
		.map(({ content }) => content);

export const subagentsOf = async ({ client }) =>
	(await client.list({ allMachines: true })).instances.filter(({ subagent }) => subagent);

/** A child goes only once its parent has confirmed the delivery, after which nothing is sent again. */
export const untilRemoved = (fleet) => expect.poll(() => subagentsOf(fleet), { timeout: 30_000 }).toEqual([]);
