import type { ExtensionAPI, ExtensionContext, SessionManager } from "@earendil-works/pi-coding-agent";

// Pi starts a new session on its default model, and only the new session's own copy of this extension may change
// that. So the old copy leaves it a note.
const NOTE = "pi-fleet.handoff";
type Note = { version: 1; provider: string; modelId: string; thinking: ReturnType<ExtensionAPI["getThinkingLevel"]> };

/** Returns the `setup` for the new session. */
export function noteModel(pi: ExtensionAPI, model: NonNullable<ExtensionContext["model"]>) {
	const note: Note = { version: 1, provider: model.provider, modelId: model.id, thinking: pi.getThinkingLevel() };
	return async (session: SessionManager) => void session.appendCustomEntry(NOTE, note);
}

export function keepModelAcrossHandoff(pi: ExtensionAPI): void {
	pi.on("session_start", async ({ reason }, ctx) => {
		if (reason !== "new") return;
		const entry = ctx.sessionManager.getEntries().find((found) => found.type === "custom" && found.customType === NOTE);
		if (entry?.type !== "custom") return;
		const { provider, modelId, thinking } = entry.data as Note;
		// The registry lacks an id that is newer than Pi, but a Pi that was started on it still has it.
		const isCurrent = ctx.model?.provider === provider && ctx.model.id === modelId;
		const model = isCurrent ? ctx.model : ctx.modelRegistry.find(provider, modelId);
		if (model && (await pi.setModel(model))) pi.setThinkingLevel(thinking);
	});
}
