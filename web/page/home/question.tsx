import type { Answer, Question } from "../../../client/index.ts";
import type { Action } from "../link/use-request.ts";
import { stored } from "../state/stored.ts";

export function AnswerForm({ question, action }: { question: Question; action: Action }) {
	const { id, method, title, options = [], prefill = "" } = question;
	const draft = stored(`answer ${id}`, prefill);
	const give = (answer: Answer) =>
		action.run(async (ask) => {
			await ask("answer", { id, answer });
			draft.value = prefill;
		});
	const button = (text: string, answer: Answer, look = "") => (
		<button key={text} type="button" class={look} aria-disabled={action.isBusy} onClick={() => give(answer)}>
			{text}
		</button>
	);
	const dismiss = button("Dismiss", { cancelled: true }, "plain");
	if (method === "confirm")
		return (
			<div class="buttons">
				{button("Yes", { confirmed: true }, "primary")}
				{button("No", { confirmed: false })}
			</div>
		);
	if (method === "select")
		return (
			<div class="buttons">
				{options.map((value) => button(value, { value }))}
				{dismiss}
			</div>
		);
	const field = {
		"aria-label": title,
		value: draft.value,
		onInput({ currentTarget }: { currentTarget: { value: string } }) {
			draft.value = currentTarget.value;
		},
	};
	function onSubmit(event: Event): void {
		event.preventDefault();
		void give({ value: draft.value });
	}
	return (
		<form class="buttons" onSubmit={onSubmit}>
			{method === "editor" ? <textarea rows={5} {...field} /> : <input placeholder="Your answer" {...field} />}
			<button type="submit" class="primary" aria-disabled={action.isBusy}>
				Answer
			</button>
			{dismiss}
		</form>
	);
}
