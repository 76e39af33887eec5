import {
	type AgentContext,
	methods,
	type PermissionOption,
	type RequestPermissionRequest,
	type ToolCallContent,
} from "@agentclientprotocol/sdk";
import type { Answer, FleetClient, Question } from "../client/index.ts";

type Choice = Omit<PermissionOption, "optionId"> & { answer: Answer };

function choicesOf({ method, options = [] }: Question): Choice[] {
	if (method === "confirm")
		return [
			{ name: "Yes", kind: "allow_once", answer: { confirmed: true } },
			{ name: "No", kind: "reject_once", answer: { confirmed: false } },
		];
	return [
		...options.map((value): Choice => ({ name: value, kind: "allow_once", answer: { value } })),
		{ name: "Dismiss", kind: "reject_once", answer: { cancelled: true } },
	];
}

/** Resolves undefined if the editor's user chose nothing. */
async function ask(question: Question, editor: AgentContext, sessionId: string, withdrawn: AbortSignal) {
	const { id, title, message, method } = question;
	const choices = choicesOf(question);
	const takesText = !["confirm", "select"].includes(method);
	const lines = [message, takesText && `To answer in words, run: pi-fleet answer ${id} TEXT`];
	const content = lines.flatMap((text): ToolCallContent[] =>
		text ? [{ type: "content", content: { type: "text", text } }] : [],
	);
	const options = choices.map(({ name, kind }, at) => ({ optionId: String(at), name, kind }));
	const request: RequestPermissionRequest = {
		sessionId,
		toolCall: { toolCallId: id, title, kind: "other", content },
		options,
	};
	const { outcome } = await editor.request(methods.client.session.requestPermission, request, {
		cancellationSignal: withdrawn,
	});
	return outcome.outcome === "selected" ? choices[Number(outcome.optionId)]?.answer : undefined;
}

/** Shows each question as a permission request. One that the editor does not answer stays open for `inbox`. */
export async function relayQuestions(
	fleet: FleetClient,
	address: string,
	editor: AgentContext,
	sessionId: string,
	signal: AbortSignal,
): Promise<void> {
	const shown = new Map<string, AbortController>();
	for await (const { questions = [] } of fleet.track(address, { signal })) {
		for (const [id, request] of shown)
			if (!questions.some((open) => open.id === id) && shown.delete(id)) request.abort();
		for (const question of questions.filter(({ id }) => !shown.has(id))) {
			const request = new AbortController();
			shown.set(question.id, request);
			// This fails if someone else has answered first, or the editor has gone.
			ask(question, editor, sessionId, AbortSignal.any([signal, request.signal]))
				.then((answer) => answer && fleet.answer(question.id, answer))
				.catch(() => {});
		}
	}
}
