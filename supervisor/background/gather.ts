// Copies all that a finished child has made into its task's folder, so that the instance is no longer needed.
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import * as z from "zod";
import type { Connection } from "../../client/connection.ts";
import { readDiff } from "../../client/transfer.ts";
import { Message, textOf } from "../../pi/messages.ts";
import { withEstimate } from "../../pi/usage.ts";
import type { BackgroundPlan, BackgroundResult } from "../../protocol/api/background.ts";
import { Usage } from "../../protocol/api/tasks.ts";
import { hasCode, messageOf } from "../../protocol/errors.ts";
import { parseJson } from "../../protocol/lines.ts";
import { REPAIR_MESSAGE } from "../../tasks/contract-flag.ts";
import { writeConversation, writeWhole } from "./files.ts";
import type { BackgroundTasks } from "./tasks.ts";

export type Gathering = { connection: Connection; tasks: BackgroundTasks; plan: BackgroundPlan; address: string };

const Entry = z.object({ customType: z.string().optional(), message: Message.optional() });
const Billed = z.object({ message: z.object({ usage: Usage }) });

/** The link is down, or the instance is between two machines. */
export const isPassing = (error: unknown): boolean =>
	hasCode(error, "unreachable", "disconnected", "outcome_unknown", "supervisor_unavailable", "moving");

/** Keeps the conversation for a follow-up. Returns what the part since the task's packet shows. */
export async function gatherConversation({ connection, tasks, plan, address }: Gathering) {
	let found: { usage: Usage; text?: string; firstAnswer?: string } | undefined;
	function observe(value: unknown): void {
		const { customType, message } = Entry.safeParse(value).data ?? {};
		if (message?.role === "user" && textOf(message) === plan.packet)
			found = { usage: withEstimate(undefined, { input: 0, output: 0 }, undefined) };
		if (!found) return;
		if (customType === REPAIR_MESSAGE) found.firstAnswer ??= found.text;
		if (message?.role === "assistant") found.text = textOf(message) || found.text;
		const usage = Billed.safeParse(value).data?.message.usage;
		if (!usage) return;
		found.usage.totalTokens += usage.totalTokens;
		for (const kind of ["input", "output", "cacheRead", "cacheWrite"] as const) {
			found.usage[kind] += usage[kind];
			found.usage.cost[kind] += usage.cost[kind];
		}
	}
	async function* entries() {
		for await (const batch of (await connection.open()).stream("history", { instance: address })) {
			for (const json of batch.entries) observe(parseJson(json));
			yield* batch.entries;
		}
	}
	await writeConversation(tasks.fileOf(plan.id, "conversation"), plan.cwd, entries()).catch((error) => {
		// The answer is worth delivering even if no follow-up will be possible.
		if (isPassing(error)) throw error;
	});
	return found;
}

export async function gatherPatch(
	{ connection, tasks, plan, address }: Gathering,
	limitBytes: number,
): Promise<Pick<BackgroundResult, "changes" | "notes">> {
	try {
		const { stat, notes, patch } = await readDiff(connection, address);
		await writeWhole(tasks.fileOf(plan.id, "patch"), patch, limitBytes);
		return { changes: { hasPatch: stat.fileCount > 0 }, notes };
	} catch (error) {
		if (isPassing(error)) throw error;
		const problem = `Its patch could not be read, so its instance ${address} is kept. ${messageOf(error)}`;
		return { changes: { hasPatch: false, problem }, notes: [] };
	}
}

async function digestOf(pieces: AsyncIterable<string | Uint8Array>): Promise<string> {
	const hash = createHash("sha256");
	for await (const piece of pieces) hash.update(piece);
	return hash.digest("hex");
}

/** Whether the saved patch is still all the work in the child's copy. False if either cannot be read. */
export async function isPatchCurrent({ connection, tasks, plan, address }: Gathering): Promise<boolean> {
	try {
		const now = await digestOf((await readDiff(connection, address)).patch);
		return now === (await digestOf(createReadStream(tasks.fileOf(plan.id, "patch"))));
	} catch (error) {
		if (isPassing(error)) throw error;
		return false;
	}
}
