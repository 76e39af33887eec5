// Loaded into a child whose role has a check. It keeps the child working until that check passes.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { CheckEntry } from "../protocol/api/tasks.ts";
import { checkResultOf, type RoundsState } from "../protocol/job.ts";
import { type CheckPlace, checkRound, noRoundsYet, withChanges, withFilesAtStart } from "../workspace/check/rounds.ts";
import { resolveCheck } from "../workspace/check/setting.ts";
import { CHECK_ENTRY, CHECK_FLAG } from "./check-flag.ts";

export default function subagentCheck(pi: ExtensionAPI): void {
	pi.registerFlag(CHECK_FLAG, { type: "string", description: "File with this subagent's check" });
	const file = () => String(pi.getFlag(CHECK_FLAG));
	const ended = new AbortController();
	let rounds: RoundsState | undefined;

	/** The file's folder is removed with the task. */
	function placeOf({ cwd }: ExtensionContext): CheckPlace {
		const store = dirname(file());
		return { cwd, store, objects: join(store, "objects"), env: process.env, signal: ended.signal, log: console.error };
	}

	pi.on("before_agent_start", async (_event, ctx) => {
		const until = await resolveCheck(JSON.parse(readFileSync(file(), "utf8")), ctx.cwd, ended.signal);
		rounds ??= await withFilesAtStart(noRoundsYet(until), placeOf(ctx));
	});

	pi.on("agent_before_settle", async ({ context, entries, continue: goesOn }, ctx) => {
		const answer = context.contextMessages.findLast((message) => message.role === "assistant");
		if (!rounds || goesOn || answer?.stopReason !== "stop") return undefined;
		const { state, verdict } = await checkRound(await withChanges(rounds, placeOf(ctx)), placeOf(ctx));
		rounds = state;
		const check = checkResultOf(state, verdict.next === "pass");
		const report =
			verdict.next === "give_up" ? { check: { ...check, limit: verdict.limit }, error: verdict.reason } : { check };
		pi.appendEntry(CHECK_ENTRY, report satisfies CheckEntry);
		if (verdict.next !== "another_round") return undefined;
		const feedback = {
			type: "custom_message",
			customType: CHECK_ENTRY,
			content: verdict.message,
			display: true,
		} as const;
		return { entries: [...entries, feedback], continue: true };
	});

	pi.on("session_shutdown", () => ended.abort());
}
