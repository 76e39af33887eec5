import { retryAssistantCall } from "@earendil-works/pi-ai";
import {
	convertToLlm,
	type ExtensionContext,
	SettingsManager,
	serializeConversation,
} from "@earendil-works/pi-coding-agent";
import { budgetAllowsRequest } from "../../pi/guard-protocol.ts";
import { estimateTokens, withEstimate } from "../../pi/usage.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import { printable } from "../../protocol/text.ts";
import { refusal } from "../describe-failure.ts";
import type { Command, SlashInvocation } from "../fleet/invocation.ts";
import { withSpinner } from "../fleet/spinner.ts";
import { noteModel } from "./model-choice.ts";
import { summarize } from "./summarize.ts";

type Model = NonNullable<ExtensionContext["model"]>;

/** Only a leading `--to` counts, since the goal is free text. */
function parse(args: string): { machine?: string; goal: string } {
	const [, option, machine, goal = ""] = args.match(/^(--to(?:=|\s+|$)(\S*))?\s*(.*)$/s) ?? [];
	if (goal && (machine || !option)) return { machine, goal };
	const usage = `/handoff ${option ? "--to <machine> " : ""}<goal>`;
	throw refusal("A handoff needs a goal.", `Say what the new session should do: ${usage}`);
}

export const handoff: Command = async (args, invocation) => {
	const { pi, ctx, signal } = invocation;
	const { machine, goal } = parse(args);
	await unlessAborted(ctx.waitForIdle(), signal);
	const { model } = ctx;
	if (!model) throw refusal("No model is selected.", "Choose one with /model.");
	const conversation = serializeConversation(convertToLlm(ctx.sessionManager.buildSessionProjection().messages));
	if (!conversation.trim()) throw refusal("There is no conversation to hand off.", "Send the goal as a prompt.");

	const write = () =>
		withSpinner(invocation, "Writing the handoff brief...", () => writeBrief(conversation, goal, model, invocation));
	if (machine) return (await import("./to-machine.ts")).handOffTo(machine, write, invocation);
	const brief = await write();

	const { cancelled } = await ctx.newSession({
		parentSession: ctx.sessionManager.getSessionFile(),
		setup: noteModel(pi, model),
		async withSession(next) {
			if (next.mode !== "tui") return next.sendUserMessage(brief);
			next.ui.setEditorText(printable(brief));
			next.ui.notify("This is a new session. Edit the brief below, then send it.", "info");
		},
	});
	if (cancelled) throw refusal("Another extension refused the new session.", "This session is unchanged.");
};

/** The first message of the new session. Each request's cost is added to the current one as it ends. */
async function writeBrief(conversation: string, goal: string, model: Model, { pi, ctx, signal }: SlashInvocation) {
	const retry = SettingsManager.inMemory(pi.getSettings()).getRetrySettings();

	async function request(systemPrompt: string, content: string) {
		if (!(await budgetAllowsRequest(pi))) throw new FleetError("budget_reached", "The handoff stopped at the budget.");
		const messages = [{ role: "user" as const, content, timestamp: Date.now() }];
		const answer = await ctx.modelRegistry.streamSimple(model, { systemPrompt, messages }, { signal }).result();
		const { provider, stopReason } = answer;
		const wasCutShort = (stopReason === "aborted" || stopReason === "error") && answer.content.length > 0;
		const input = estimateTokens(systemPrompt.length + content.length);
		const output = estimateTokens(JSON.stringify(answer.content).length);
		const usage = wasCutShort ? withEstimate(answer.usage, { input, output }, model.cost) : answer.usage;
		if (usage.totalTokens > 0) pi.appendUsage({ kind: "handoff", provider, model: answer.model, usage });
		return answer;
	}

	try {
		const brief = await summarize({
			conversation,
			goal,
			contextWindow: model.contextWindow,
			ask: (instructions, prompt) => retryAssistantCall(() => request(instructions, prompt), retry, signal),
			onProgress: (read) => ctx.ui.setStatus("handoff", `handoff: ${Math.round(read * 100)}% read`),
		});
		signal.throwIfAborted();
		return `# Handoff from an earlier session\n\n${brief}\n\n## Your task\n\n${goal}`;
	} finally {
		ctx.ui.setStatus("handoff", undefined);
	}
}
