import { initTheme, type SessionEntry, SettingsManager } from "@earendil-works/pi-coding-agent";
import { KeybindingsManager, setKeybindings, TUI_KEYBINDINGS } from "@earendil-works/pi-tui";
import { anySignal, Condition } from "../../../protocol/condition.ts";
import type { Instance } from "../../../protocol/instance.ts";
import { oneLine, printable } from "../../../protocol/text.ts";
import { environmentWarning, nameOf, stateOf } from "../../views/instance.ts";
import type { Screen } from "../screen.ts";
import { MAX_SHOWN } from "./chat.ts";
import { AttachView, type PiEvent } from "./view.ts";

const SHOWN_ENTRIES = ["message", "custom_message", "compaction", "branch_summary"];

const isLive = ({ status, unreachableSince }: Instance): boolean => status === "online" && !unreachableSince;

/** Shows the conversation until the person detaches or the instance is removed, and returns a line that says which. */
export async function attach(screen: Screen, instance: Instance): Promise<string> {
	initTheme(SettingsManager.create(process.cwd(), undefined, { projectTrusted: false }).getTheme());
	// Pi's components name this key in their hints.
	setKeybindings(new KeybindingsManager({ ...TUI_KEYBINDINGS, "app.tools.expand": { defaultKeys: "ctrl+o" } }));

	const leaving = new AbortController();
	const { signal } = leaving;
	const view = new AttachView(screen, instance, leaving);
	const follower = new Follower(screen, view, signal);
	try {
		await Promise.race([screen.persist(signal, () => follower.track()), follower.follow()]);
		const label = oneLine(nameOf(view.instance));
		return [
			signal.aborted ? `Detached from ${label}, which is ${stateOf(view.instance)}.` : `${label} was removed.`,
			...[...view.sending].map(({ text }) => `This prompt may not have arrived: ${printable(text)}`),
		].join("\n");
	} finally {
		leaving.abort();
	}
}

/** Keeps a view up to date with its instance, whichever Pi process and session that has. */
class Follower {
	readonly #screen: Screen;
	readonly #view: AttachView;
	readonly #signal: AbortSignal;
	readonly #changed = new Condition();
	#session = new AbortController();

	constructor(screen: Screen, view: AttachView, signal: AbortSignal) {
		this.#screen = screen;
		this.#view = view;
		this.#signal = signal;
	}

	async track(): Promise<void> {
		const view = this.#view;
		const beganAtMs = Date.now();
		let greeted: string | undefined;
		let warned = false;
		for await (const now of this.#screen.fleet.track(view.instance.address, { signal: this.#signal })) {
			// No event says that Pi has swapped its session.
			if (now.sessionFile !== view.instance.sessionFile) this.#session.abort();
			view.update(now);
			this.#changed.notify();
			const warning = !warned && now.status === "online" && environmentWarning(now, beganAtMs);
			if (warning) {
				view.warn(warning);
				warned = true;
			}
			// Asking for its commands also wakes an instance that nobody chose to stop.
			const life = `${now.status} ${now.reason} ${now.unreachableSince} ${now.pid} ${now.sessionFile}`;
			if (life !== greeted && !now.unreachableSince && ["online", "stopped"].includes(now.status)) view.loadCommands();
			greeted = life;
		}
	}

	async follow(): Promise<void> {
		while (!this.#signal.aborted) {
			this.#session = new AbortController();
			const signal = anySignal([this.#signal, this.#session.signal]);
			await this.#read(signal).catch((error) => signal.aborted || this.#view.complain(error));
			const last = this.#view.instance;
			const backOnline = () => this.#view.instance !== last && isLive(this.#view.instance);
			await this.#changed.until(backOnline, signal).catch(() => {});
		}
	}

	async #read(signal: AbortSignal): Promise<void> {
		const view = this.#view;
		const options = { follow: true, attached: true, signal };
		let entries: SessionEntry[] = [];
		let total = 0;
		for await (const update of this.#screen.fleet.conversation(view.instance.address, options)) {
			if (update.kind === "restart") [entries, total] = [[], 0];
			else if (update.kind === "caught_up") view.load(entries, total - entries.length);
			else if (update.kind === "event") view.observe(update.event as PiEvent);
			else if (SHOWN_ENTRIES.includes(update.entry.type)) {
				total++;
				if (entries.push(update.entry as unknown as SessionEntry) > MAX_SHOWN) entries.shift();
			}
		}
	}
}
