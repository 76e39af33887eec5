import {
	BashExecutionComponent,
	type JsonAgentSessionEvent,
	type RpcExtensionUIRequest,
	type SessionEntry,
} from "@earendil-works/pi-coding-agent";
import { type Component, Editor, matchesKey, ScrollView, VStack } from "@earendil-works/pi-tui";
import * as z from "zod";
import { FleetError, hasCode } from "../../../protocol/errors.ts";
import type { Instance, PiCommand } from "../../../protocol/instance.ts";
import { oneLine, printable } from "../../../protocol/text.ts";
import { paint } from "../../output.ts";
import { Dialog } from "../dialog.ts";
import { dim, EDITOR_THEME, lines } from "../parts.ts";
import { explainError, type Screen } from "../screen.ts";
import { Chat } from "./chat.ts";
import { SlashCommands } from "./commands.ts";
import { plain } from "./escape-controls.ts";
import { footerLines, StatusContext, stateLine } from "./status.ts";

export type PiEvent =
	JsonAgentSessionEvent | RpcExtensionUIRequest | { type: "extension_error"; event: string; error: string };

const ShellResult = z.object({ exitCode: z.number().nullish(), cancelled: z.boolean(), output: z.string() });

/** The conversation above an editor, or above the question that takes the editor's place. */
export class AttachView implements Component {
	instance: Instance;
	/** Prompts that the instance has not confirmed yet, as when the link is down. */
	readonly sending = new Set<{ text: string }>();
	readonly #screen: Screen;
	readonly #leaving: AbortController;
	readonly #chat: Chat;
	readonly #editor: Editor;
	readonly #commands: SlashCommands;
	readonly #shells = new Map<string | undefined, BashExecutionComponent>();
	readonly #answered = new Set<string>();
	#surroundings = new StatusContext();
	#question: { id: string; dialog: Dialog } | undefined;
	#picker: Dialog | undefined;
	/** Showing an outcome is not reading it. The mark stays until a key proves that someone is there. */
	#unread = false;

	constructor(screen: Screen, instance: Instance, leaving: AbortController) {
		this.#screen = screen;
		this.#leaving = leaving;
		this.instance = instance;
		this.#chat = new Chat(screen.tui, instance.cwd);
		this.#editor = new Editor(screen.tui, EDITOR_THEME, { paddingX: 1 });
		this.#editor.focused = true;
		this.#editor.onSubmit = (text) => this.#submit(text, this.#busy);
		this.#commands = new SlashCommands({
			ask: (command) => this.#ask(command),
			choose: (title, options) => this.#choose(title, options),
			start: async () => {
				for (const note of (await screen.fleet.resume(instance.address)).notes) this.#chat.notify(note);
			},
			detach: () => leaving.abort(),
		});
		this.#editor.setAutocompleteProvider(this.#commands.autocomplete);
		this.update(instance);

		const state = () => stateLine({ ...this.instance, unread: this.#unread }, screen.outage);
		const held = () => this.#question && !this.#dialog && paint("yellow", "Send or clear your text to answer.");
		const sending = () => [...this.sending].map(({ text }) => dim(`Sending: ${oneLine(text, 500)}`));
		const layout = new VStack([
			{ component: new ScrollView(this.#chat, { follow: "end", primary: true }), basis: 0, grow: 1, minSize: 1 },
			{ component: lines(() => ["", ...this.#surroundings.above, ...sending()]), shrink: 100, minSize: 0 },
			{ component: lines(() => [state(), held()]), shrink: 0 },
			{ component: this, shrink: 1, minSize: 3 },
			{ component: lines((width) => [...footerLines(this.instance, width), this.#surroundings.below]), shrink: 0 },
		]);
		screen.show(layout, this);
	}

	update(instance: Instance): void {
		if (instance.pid !== this.instance.pid) this.#surroundings = new StatusContext();
		this.instance = instance;
		this.#unread ||= instance.unread === true;
		this.#showNextQuestion();
		this.#screen.refresh();
	}

	load(entries: SessionEntry[], omitted: number): void {
		this.#chat.load(entries, omitted);
		this.#screen.tui.requestRender();
	}

	observe(event: PiEvent): void {
		if (event.type === "extension_error") this.#chat.notify(`An extension failed: ${event.error}`, "error");
		else if (event.type === "bash_execution_update") this.#shells.get(event.id)?.appendOutput(plain(event.delta));
		else {
			this.#surroundings.observe(event);
			if (event.type !== "extension_ui_request") this.#chat.observe(event);
			else if (event.method === "notify") this.#chat.notify(event.message, event.notifyType);
			else if (event.method === "set_editor_text") this.#giveBack(event.text);
		}
		this.#screen.tui.requestRender();
	}

	loadCommands(): void {
		this.#commands.load().then(
			() => this.#editor.setAutocompleteProvider(this.#commands.autocomplete),
			(error) => hasCode(error, "not_running") || this.complain(error),
		);
	}

	warn(text: string): void {
		this.#chat.notify(text, "warning");
	}

	complain(error: unknown): void {
		if (!this.#leaving.signal.aborted) this.#chat.notify(explainError(error), "error");
	}

	get capturesViewportInput(): boolean {
		return this.#editor.capturesViewportInput;
	}

	handleInput(key: string): void {
		this.#markRead();
		const draft = this.#editor.getExpandedText();
		if (matchesKey(key, "ctrl+o")) this.#chat.toggleExpanded();
		else if (!draft && (matchesKey(key, "ctrl+d") || matchesKey(key, "ctrl+c"))) this.#leaving.abort();
		else if (this.#dialog) this.#dialog.handleInput(key);
		else if (matchesKey(key, "ctrl+c")) this.#editor.setText("");
		else if (matchesKey(key, "escape") && !this.#editor.isShowingAutocomplete()) this.#abort();
		else if (matchesKey(key, "alt+enter")) {
			this.#editor.setText("");
			this.#submit(draft.trim(), false);
		} else this.#editor.handleInput(key);
	}

	render(width: number): readonly string[] {
		return (this.#dialog ?? this.#editor).render(width);
	}

	invalidate(): void {}

	/** A question waits for an empty editor, and typing goes back to the editor, so that a prompt does not answer it. */
	get #dialog(): Dialog | undefined {
		return this.#picker ?? (this.#editor.getText() ? undefined : this.#question?.dialog);
	}

	get #busy(): boolean {
		return this.instance.activity === "working" || this.instance.activity === "waiting";
	}

	#markRead(): void {
		const { address, unread } = this.instance;
		this.#unread = false;
		if (!unread || this.#busy) return;
		const { fleet } = this.#screen;
		const { signal } = this.#leaving;
		fleet
			.markRead(address, { signal })
			// On release 0.1.0 only `wait` marks an outcome read. It returns at once when nothing is running.
			.catch((error) => (hasCode(error, "incompatible") ? fleet.wait(address, { signal }) : Promise.reject(error)))
			.catch((error) => this.complain(error));
	}

	#showNextQuestion(): void {
		const question = this.instance.questions?.find(({ id }) => !this.#answered.has(id));
		if (question?.id === this.#question?.id) return;
		const keys = { escape: "cancel the question", onTyping: (key: string) => this.#editor.handleInput(key) };
		this.#question = question && {
			id: question.id,
			dialog: new Dialog(this.#screen.tui, { ...question, ...keys }, (answer) => {
				this.#answered.add(question.id);
				this.#showNextQuestion();
				this.#screen.fleet.answer(question.id, answer ?? { cancelled: true }).catch((error) => {
					this.#answered.delete(question.id);
					this.#showNextQuestion();
					this.complain(error);
				});
			}),
		};
		if (this.#question) this.#question.dialog.focused = true;
	}

	#choose(title: string, options: string[]): Promise<string | undefined> {
		return new Promise((resolve) => {
			this.#picker = new Dialog(this.#screen.tui, { method: "select", title, options, escape: "back" }, (answer) => {
				this.#picker = undefined;
				resolve(answer && "value" in answer ? answer.value : undefined);
			});
			this.#screen.tui.requestRender();
		});
	}

	async #ask(command: PiCommand): Promise<unknown> {
		const { signal } = this.#leaving;
		const { success, data, error } = await this.#screen.fleet.rpc(this.instance.address, command, { signal });
		if (!success) throw new FleetError("failed", error ?? `Pi refused ${command.type}.`, { remedy: "" });
		return data;
	}

	#submit(text: string, steer: boolean): void {
		if (!text) return;
		this.#editor.addToHistory(text);
		this.#screen.tui.scrollToBottom();
		this.#send(text, steer).catch((error) => {
			this.complain(error);
			if (!/^[/!]/.test(text)) this.#giveBack(text);
		});
	}

	async #send(text: string, steer: boolean): Promise<void> {
		const [, bangs, command] = text.match(/^(!!?)\s*(\S.*)$/s) ?? [];
		if (command) await this.#runShell(command, bangs === "!!");
		else if (!(await this.#commands.run(text))) await this.#prompt(text, steer);
	}

	async #prompt(text: string, steer: boolean): Promise<void> {
		const prompt = { text };
		this.sending.add(prompt);
		try {
			await this.#screen.fleet.submit(this.instance.address, text, { steer, signal: this.#leaving.signal });
		} finally {
			if (!this.#leaving.signal.aborted) this.sending.delete(prompt);
			this.#screen.tui.requestRender();
		}
	}

	async #runShell(command: string, excludeFromContext: boolean): Promise<void> {
		const id = crypto.randomUUID();
		const view = this.#chat.add(new BashExecutionComponent(printable(command), this.#screen.tui, excludeFromContext));
		this.#shells.set(id, view);
		let result: z.infer<typeof ShellResult> = { cancelled: true, output: "" };
		try {
			result = ShellResult.parse(await this.#ask({ type: "bash", id, command, excludeFromContext }));
		} finally {
			// The response can overtake the events that carry the output.
			this.#shells.delete(id);
			const [whole, shown] = [plain(result.output), view.getOutput()];
			if (whole.startsWith(shown)) view.appendOutput(whole.slice(shown.length));
			view.setComplete(result.exitCode ?? undefined, result.cancelled);
			this.#screen.tui.requestRender();
		}
	}

	#abort(): void {
		this.#screen.fleet.abort(this.instance.address).then(
			({ dropped }) => this.#giveBack(...dropped),
			(error) => this.complain(error),
		);
	}

	/** Puts text in the editor without losing what is being typed. */
	#giveBack(...texts: string[]): void {
		if (texts.length === 0) return;
		this.#editor.setText([...texts.map(printable), this.#editor.getExpandedText()].filter(Boolean).join("\n\n"));
		this.#screen.tui.requestRender();
	}
}
