import { retryAssistantCall } from "@earendil-works/pi-ai";
import {
	BorderedLoader,
	convertToLlm,
	type ExtensionAPI,
	type ExtensionContext,
	SettingsManager,
	serializeConversation,
} from "@earendil-works/pi-coding-agent";
import { printable } from "../../protocol/text.ts";
import { refusal } from "../failure.ts";
import type { Command } from "../fleet/commands.ts";
import { distil } from "./distil.ts";
import { noteModel } from "./model-choice.ts";

type Model = NonNullable<ExtensionContext["model"]>;

export const handoff: Command = async (goal, pi, ctx, signal) => {
	if (!goal) throw refusal("A handoff needs a goal.", "Say what the new session should do: /handoff <goal>");
	await ctx.waitForIdle();
	const { model } = ctx;
	if (!model) throw refusal("No model is selected.", "Choose one with /model.");

	const isAttended = ctx.mode === "tui";
	const write = (cancel: AbortSignal) => writeBrief(goal, model, pi, ctx, AbortSignal.any([signal, cancel]));
	const brief = await (isAttended ? withProgress(ctx, write) : write(signal));
	if (brief === undefined) return ctx.ui.notify("Handoff cancelled.", "info");

	const { cancelled } = await ctx.newSession({
		parentSession: ctx.sessionManager.getSessionFile(),
		setup: noteModel(pi, model),
		async withSession(next) {
			if (!isAttended) return next.sendUserMessage(brief);
			next.ui.setEditorText(printable(brief));
			next.ui.notify("This is a new session. Edit the brief below, then send it.", "info");
		},
	});
	if (cancelled) throw refusal("Another extension refused the new session.", "This session is unchanged.");
};

/** The first message of the new session. Each request's cost is added to the current one as it ends. */
export async function writeBrief(
	goal: string,
	model: Model,
	pi: ExtensionAPI,
	ctx: ExtensionContext,
	signal: AbortSignal,
): Promise<string> {
	const conversation = serializeConversation(convertToLlm(ctx.sessionManager.buildSessionProjection().messages));
	if (!conversation.trim()) throw refusal("There is no conversation to hand off.", "Send the goal as a prompt.");
	const retry = SettingsManager.inMemory(pi.getSettings()).getRetrySettings();

	async function request(systemPrompt: string, content: string) {
		const messages = [{ role: "user" as const, content, timestamp: Date.now() }];
		const answer = await ctx.modelRegistry.streamSimple(model, { systemPrompt, messages }, { signal }).result();
		const { provider, usage } = answer;
		if (usage.totalTokens > 0) pi.appendUsage({ kind: "handoff", provider, model: answer.model, usage });
		return answer;
	}

	try {
		const brief = await distil({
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

/** Resolves undefined when the person cancels. */
async function withProgress<T>(ctx: ExtensionContext, work: (signal: AbortSignal) => Promise<T>) {
	const { outcome } = await ctx.ui.custom<{ outcome?: Promise<T> }>((tui, theme, _keys, done) => {
		const loader = new BorderedLoader(tui, theme, "Writing the handoff brief...");
		loader.onAbort = () => done({});
		const outcome = work(loader.signal);
		const finish = () => loader.signal.aborted || done({ outcome });
		outcome.then(finish, finish);
		return loader;
	});
	return outcome;
}
