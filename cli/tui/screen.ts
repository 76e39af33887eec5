import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { type Component, ProcessTerminal, TuiAltScreen } from "@earendil-works/pi-tui";
import { FleetClient } from "../../client/fleet-client.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { usageError } from "../action.ts";

const RETRY_MS = 2_000;
/** Ages are the only thing on the screen that changes without an event. */
const CLOCK_MS = 1_000;
const LAST_WORDS_MS = 200;
const ENDING_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;

export function requireTerminal(json: boolean, remedy: string): void {
	if (json) throw usageError("This view has no JSON form.", remedy);
	if (!process.stdin.isTTY || !process.stdout.isTTY || process.env.TERM === "dumb")
		throw usageError("This view needs a terminal.", remedy);
}

export function explainError(error: unknown): string {
	const { message, remedy } = FleetError.from(error);
	return `${message} ${remedy}`;
}

/** The terminal and the connection, which `top` shares with the `attach` that it opens. */
export class Screen {
	readonly tui = new TuiAltScreen(new ProcessTerminal());
	readonly fleet = new FleetClient({ onLink: (up) => this.#setLink(up) });
	/** Set while the supervisor is out of reach, and what is shown may be out of date. */
	outage: string | undefined;

	show(layout: Component, keyboard: Component): void {
		this.tui.setLayoutRoot(layout);
		this.tui.setFocus(keyboard);
		this.tui.requestRender(true);
	}

	/** Runs `read` again whenever the client gives up on the supervisor, because a view may be left open for days. */
	async persist(signal: AbortSignal, read: () => Promise<void>): Promise<void> {
		while (!signal.aborted) {
			try {
				return await read();
			} catch (error) {
				if (signal.aborted) return;
				if (!(error instanceof FleetError) || hasCode(error, "unknown_instance")) throw error;
				this.outage = oneLine(`Link lost: ${explainError(error)}`);
				this.tui.requestRender();
				await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
			}
		}
	}

	/** A view calls this with each piece of news, which also proves that the link is up. */
	refresh(): void {
		this.outage = undefined;
		this.tui.requestRender();
	}

	#setLink(up: boolean): void {
		this.outage = up ? undefined : "Link lost: reconnecting to the supervisor. Instances carry on meanwhile.";
		this.tui.requestRender();
	}
}

/** Takes over the terminal for `view`, and gives it back however that ends: by a result, a fault or a signal. */
export async function withScreen<T>(view: (screen: Screen) => Promise<T>): Promise<T> {
	const screen = new Screen();
	const { tui, fleet } = screen;
	const fault = Promise.withResolvers<never>();
	const clock = setInterval(() => tui.requestRender(), CLOCK_MS);
	// Pi's TUI restores the terminal at exit, which death by a signal would skip.
	for (const name of ENDING_SIGNALS) process.once(name, () => process.exit(128 + constants.signals[name]));
	process.on("uncaughtException", fault.reject);
	tui.start();
	try {
		return await Promise.race([view(screen), fault.promise]);
	} finally {
		clearInterval(clock);
		fleet.close();
		await tui.terminal.drainInput();
		tui.stop({ preserveScreen: true });
		// A view that a fault cut short still has its timers, and so may Pi's components.
		setTimeout(() => process.exit(), LAST_WORDS_MS).unref();
	}
}
