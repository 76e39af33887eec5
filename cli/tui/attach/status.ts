import type { JsonAgentSessionEvent, RpcExtensionUIRequest } from "@earendil-works/pi-coding-agent";
import type { Instance } from "../../../protocol/instance.ts";
import { REASON } from "../../../protocol/instance.ts";
import { oneLine } from "../../../protocol/text.ts";
import { paint } from "../../output.ts";
import { costOf, nameOf, paintState } from "../../views/instance.ts";
import { alarm, dim, joined, keyHints, newsOf, spread } from "../parts.ts";
import { plain } from "./escape-controls.ts";

const MAX_WIDGET_LINES = 10;

/** What Pi and its extensions show around the editor. It lasts as long as the Pi process does. */
export class StatusContext {
	readonly #statuses = new Map<string, string | undefined>();
	readonly #widgets = new Map<string, string[] | undefined>();
	#queue: string[] = [];

	observe(event: JsonAgentSessionEvent | RpcExtensionUIRequest): void {
		if (event.type === "queue_update") {
			const { steering, followUp } = event;
			this.#queue = [...steering.map((text) => `Steering: ${text}`), ...followUp.map((text) => `Follow-up: ${text}`)];
		}
		if (event.type !== "extension_ui_request") return;
		if (event.method === "setStatus") this.#statuses.set(event.statusKey, plain(event.statusText));
		if (event.method === "setWidget") this.#widgets.set(event.widgetKey, plain(event.widgetLines));
	}

	get above(): string[] {
		const widgets = [...this.#widgets.values()].flatMap((lines) => lines?.slice(0, MAX_WIDGET_LINES) ?? []);
		return [...this.#queue.map((text) => dim(oneLine(text, 500))), ...widgets.map((line) => line.replace(/\s/g, " "))];
	}

	get below(): string | undefined {
		return oneLine([...this.#statuses.values()].filter(Boolean).join(" · "), 500) || undefined;
	}
}

export function stateLine(instance: Instance, outage: string | undefined): string {
	if (outage) return alarm(outage);
	const { status, reason = "", restartAt, unreachableSince } = instance;
	const atRest =
		status === "stopped" ? reason === REASON.byRequest || reason === REASON.piQuit : status === "error" && !restartAt;
	return joined(
		paintState(instance),
		newsOf(instance),
		unreachableSince ? alarm("reconnecting") : atRest && dim("/start resumes it"),
	);
}

export function footerLines(instance: Instance, width: number): string[] {
	const { cwd, sessionName, contextPercent, model, thinking, activity } = instance;
	const name = paint("bold", oneLine(nameOf(instance)));
	const usage = joined(costOf(instance), contextPercent !== undefined && `${contextPercent}% of context`);
	const working = activity === "working" && { enter: "steer", "alt+enter": "queue", esc: "abort" };
	return [
		spread(joined(name, sessionName && oneLine(sessionName), dim(oneLine(cwd))), usage, width),
		spread(
			keyHints({ "ctrl+d": "detach", ...(working || { "/": "commands", "!": "shell" }) }),
			working && width < 100 ? "" : joined(model && dim(oneLine(model)), thinking && dim(oneLine(thinking))),
			width,
		),
	];
}
