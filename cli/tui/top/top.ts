import { type Component, Input, type KeyId, matchesKey, type TuiMouseEvent } from "@earendil-works/pi-tui";
import type { Answer, Instance } from "../../../protocol/instance.ts";
import { oneLine, plural, shellWord } from "../../../protocol/text.ts";
import { paint } from "../../output.ts";
import { environmentWarning, nameOf, quoted } from "../../views/instance.ts";
import { Dialog, type DialogSpec } from "../dialog.ts";
import { alarm, clip, dim, joined, newsAndAnswerOf, spread } from "../parts.ts";
import { explainError, type Screen } from "../screen.ts";
import { HELP, hintsFor } from "./keys.ts";
import { LiveInstances } from "./live-instances.ts";
import { summaryOf, tableLines } from "./table.ts";

/** A longer diff is slow to lay out, and is better read with `pi-fleet diff`. */
const MAX_DIFF_BYTES = 100_000;

/** Resolves when the person quits. */
export async function top(screen: Screen): Promise<void> {
	// A supervisor that cannot start at all is an error, not an outage to sit out.
	await screen.fleet.list();
	const quit = new AbortController();
	const { signal } = quit;
	const view = new TopView(screen, () => quit.abort());
	await screen.persist(signal, async () => {
		let first = true;
		for await (const changes of screen.fleet.watch({ allMachines: true, signal })) {
			view.live.apply(changes, first);
			first = false;
			view.update();
		}
	});
}

class TopView implements Component {
	/** Paging keys move the selection. */
	readonly capturesViewportInput = true;
	readonly live = new LiveInstances();
	readonly #screen: Screen;
	readonly #keys: [KeyId[], () => unknown][];
	#loaded = false;
	#dialog: { view: Dialog; questionId?: string } | undefined;
	#search: Input | undefined;
	#notice: string | undefined;
	#pageSize = 1;

	constructor(screen: Screen, quit: () => void) {
		this.#screen = screen;
		const { live } = this;
		const onSelected = (act: (instance: Instance) => Promise<string | undefined>) => () =>
			live.selected && this.#report(act.call(this, live.selected.instance));
		this.#keys = [
			[["up", "k"], () => live.move(-1)],
			[["down", "j"], () => live.move(1)],
			[["pageUp"], () => live.move(-this.#pageSize)],
			[["pageDown"], () => live.move(this.#pageSize)],
			[["home", "g"], () => live.move(-live.rows.length)],
			[["end", "shift+g"], () => live.move(live.rows.length)],
			[["enter"], onSelected(this.#attach)],
			[["p"], onSelected(this.#prompt)],
			[["a"], onSelected(this.#answer)],
			[["c"], onSelected(this.#clone)],
			[["s"], onSelected(this.#stop)],
			[["r"], onSelected(this.#resume)],
			[["d"], onSelected(this.#diff)],
			[["u"], onSelected(this.#pull)],
			[["x"], onSelected(this.#remove)],
			[["?"], () => this.#showText("Keys", HELP)],
			[["/"], () => this.#beginSearch()],
			[["escape"], () => this.#endSearch("")],
			[["q", "ctrl+c"], quit],
		];
		screen.show(this, this);
	}

	update(): void {
		this.#loaded = true;
		const id = this.#dialog?.questionId;
		if (id && !this.live.instances.some(({ questions }) => questions?.some((question) => question.id === id))) {
			this.#dialog = undefined;
			this.#notice = "That question is no longer open.";
		}
		this.#screen.refresh();
	}

	handleInput(key: string): void {
		this.#notice = undefined;
		const field = matchesKey(key, "ctrl+c") ? undefined : (this.#dialog?.view ?? this.#search);
		if (field) field.handleInput(key);
		else this.#keys.find(([names]) => names.some((name) => matchesKey(key, name)))?.[1]();
		if (this.#search) this.live.filter = this.#search.getValue();
	}

	handleMouse({ wheelDelta }: TuiMouseEvent) {
		if (wheelDelta) this.live.move(wheelDelta);
		return wheelDelta ? { handled: true } : undefined;
	}

	render(width: number): string[] {
		const { live } = this;
		const { outage, tui } = this.#screen;
		const { instances, rows, selected } = live;
		const place = joined(live.filter && `/${oneLine(live.filter)}`, selected && `${live.index + 1}/${rows.length}`);
		const head = [spread(`${paint("bold", "pi-fleet")}  ${summaryOf(instances)}`, place, width)];
		if (outage) head.push(alarm(outage));
		const foot = this.#dialog?.view.render(width) ?? this.#footer(selected?.instance, width);
		this.#pageSize = Math.max(1, tui.terminal.rows - head.length - foot.length - 1);
		const showMachine = instances.some(({ id, address }) => id !== address);
		const body = tableLines(live.window(this.#pageSize), selected, showMachine, width);
		if (!selected && this.#loaded)
			body.push(dim(live.filter ? "   Nothing matches." : "   No instances yet. Start one with `pi-fleet spawn`."));
		while (body.length <= this.#pageSize) body.push("");
		return [...head, ...body, ...foot].map((line) => clip(line, width));
	}

	invalidate(): void {}

	/** The selected row again, with what its columns had no room for. */
	#footer(instance: Instance | undefined, width: number): readonly string[] {
		const name = instance && paint("bold", oneLine(nameOf(instance)));
		return [
			dim("─".repeat(width)),
			this.#notice ?? joined(name, instance && newsAndAnswerOf(instance)),
			instance
				? dim(oneLine([quoted(instance.task, 40), instance.model, instance.cwd].filter(Boolean).join(" · ")))
				: "",
			...(this.#search?.render(width) ?? [hintsFor(width)]),
		];
	}

	#beginSearch(): void {
		this.#search = Object.assign(new Input({ prompt: "/" }), {
			focused: true,
			onSubmit: (text: string) => this.#endSearch(text),
			onEscape: () => this.#endSearch(""),
		});
	}

	#endSearch(filter: string): void {
		this.#search = undefined;
		this.live.filter = filter;
	}

	async #report(work: Promise<string | undefined>): Promise<void> {
		this.#notice = await work.then(
			(said) => said && oneLine(said),
			(error) => alarm(oneLine(explainError(error))),
		);
		this.#screen.tui.requestRender();
	}

	#begin(what: string, instance: Instance): void {
		this.#notice = `${what} ${oneLine(nameOf(instance))}…`;
		this.#screen.tui.requestRender();
	}

	#ask(spec: DialogSpec, questionId?: string): Promise<Answer | undefined> {
		return new Promise((resolve) => {
			const view = new Dialog(this.#screen.tui, spec, (answer) => {
				this.#dialog = undefined;
				resolve(answer);
			});
			view.focused = true;
			this.#dialog = { view, questionId };
			this.#screen.tui.requestRender();
		});
	}

	async #confirm(title: string, message: string): Promise<boolean> {
		const answer = await this.#ask({ method: "confirm", title, message, escape: "back" });
		return answer !== undefined && "confirmed" in answer && answer.confirmed;
	}

	async #showText(title: string, message: string): Promise<undefined> {
		await this.#ask({ method: "select", title, message, options: ["Close"], escape: "close" });
	}

	async #attach(instance: Instance) {
		this.#begin("Attaching to", instance);
		// Pi's components take a moment to load, and what is typed meanwhile is not meant for this view.
		this.#screen.tui.setFocus(null);
		try {
			const { attach } = await import("../attach/attach.ts");
			return await attach(this.#screen, instance);
		} finally {
			this.#screen.show(this, this);
		}
	}

	async #prompt(instance: Instance, prefill?: string, failure?: string): Promise<string | undefined> {
		const title = `Prompt ${nameOf(instance)}`;
		const typed = await this.#ask({ method: "editor", title, message: failure, prefill, escape: "discard" });
		if (!typed || !("value" in typed) || !typed.value) return undefined;
		this.#begin("Sending to", instance);
		try {
			const sentAtMs = Date.now();
			const { ahead } = await this.#screen.fleet.submit(instance.address, typed.value);
			const now = this.live.instances.find(({ address }) => address === instance.address);
			return (
				(now && environmentWarning(now, sentAtMs)) ?? `${ahead > 0 ? "Queued for" : "Sent to"} ${nameOf(instance)}.`
			);
		} catch (error) {
			if (this.#dialog) throw error;
			return this.#prompt(instance, typed.value, explainError(error));
		}
	}

	/** The selected instance's question, or else the first on the board. */
	async #answer(selected: Instance) {
		const candidates = [selected, ...this.live.rows.map((row) => row.instance)];
		const asker = candidates.find(({ questions, unreachableSince }) => questions?.length && !unreachableSince);
		const question = asker?.questions?.[0];
		if (!question) return "There is no question to answer.";
		const title = `${nameOf(asker)} asks: ${question.title}`;
		const answer = await this.#ask({ ...question, title, escape: "leave it open" }, question.id);
		if (!answer) return undefined;
		await this.#screen.fleet.answer(question.id, answer);
		return `Answered ${nameOf(asker)}.`;
	}

	async #clone(instance: Instance) {
		this.#begin("Cloning", instance);
		const { label, notes } = await this.#screen.fleet.clone(instance.address);
		return [`Cloned ${nameOf(instance)} as ${label}.`, ...notes].join(" ");
	}

	async #stop(instance: Instance) {
		const message = "Its run and its processes end. The conversation is kept.";
		if (!(await this.#confirm(`Stop ${nameOf(instance)}?`, message))) return undefined;
		this.#begin("Stopping", instance);
		await this.#screen.fleet.stop(instance.address);
		return `Stopped ${nameOf(instance)}.`;
	}

	async #diff(instance: Instance) {
		this.#begin("Reading the changes of", instance);
		const { stat, notes, patch } = await this.#screen.fleet.diff(instance.address);
		const chunks: Uint8Array[] = [];
		let bytes = 0;
		for await (const chunk of patch) {
			chunks.push(chunk);
			bytes += chunk.length;
			if (bytes > MAX_DIFF_BYTES) break;
		}
		if (stat.fileCount === 0) return `${nameOf(instance)} has changed no file.`;
		const rest = bytes > MAX_DIFF_BYTES ? [`\`pi-fleet diff ${shellWord(nameOf(instance))}\` shows the rest.`] : [];
		const text = Buffer.concat(chunks).subarray(0, MAX_DIFF_BYTES).toString();
		const title = `${nameOf(instance)}: ${plural(stat.fileCount, "file")} +${stat.insertions} -${stat.deletions}`;
		return this.#showText(title, [...notes, text, ...rest].join("\n"));
	}

	async #pull(instance: Instance) {
		const message = `Its changes are merged into ${instance.origin}.`;
		if (instance.origin && !(await this.#confirm(`Pull ${nameOf(instance)}?`, message))) return undefined;
		this.#begin("Pulling", instance);
		const { stat, root, notes } = await this.#screen.fleet.pull(instance.address);
		return [`Pulled ${plural(stat.fileCount, "file")} into ${root}.`, ...notes].join(" ");
	}

	async #remove(instance: Instance) {
		const message = "Its session file is kept. It is refused if a run or unpulled work would be lost.";
		if (!(await this.#confirm(`Remove ${nameOf(instance)}?`, message))) return undefined;
		this.#begin("Removing", instance);
		const { notes } = await this.#screen.fleet.remove(instance.address);
		return [`Removed ${nameOf(instance)}.`, ...notes].join(" ");
	}

	async #resume(instance: Instance) {
		this.#begin("Resuming", instance);
		const { notes } = await this.#screen.fleet.resume(instance.address);
		return [`Resumed ${nameOf(instance)}.`, ...notes].join(" ");
	}
}
