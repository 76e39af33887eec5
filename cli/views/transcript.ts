import * as z from "zod";
import type { ConversationUpdate, PiObject } from "../../client/follow.ts";
import { Message, textOf, toolCallsOf } from "../../pi/messages.ts";
import { checkInWords } from "../../protocol/check-in-words.ts";
import type { Instance } from "../../protocol/instance.ts";
import { oneLine, plural, printable } from "../../protocol/text.ts";
import { paint } from "../output.ts";

const RESULT_LINES = 8;
const TextDelta = z.object({ type: z.literal("text_delta"), delta: z.string() });

const twoDigits = (...parts: number[]) => parts.map((part) => String(part).padStart(2, "0"));

function localTime(atMs: number): string {
	const at = new Date(atMs);
	const day = twoDigits(at.getFullYear(), at.getMonth() + 1, at.getDate()).join("-");
	return `${day} ${twoDigits(at.getHours(), at.getMinutes(), at.getSeconds()).join(":")}`;
}

const headingAt = (who: string, atMs: number | undefined) =>
	`\n${atMs === undefined ? "" : `${paint("dim", localTime(atMs))} `}${paint("bold", `${who}:`)} `;
const aside = (text: string) => `${paint("dim", `[${oneLine(text, 300)}]`)}\n`;

function excerpt(text: string): string {
	const lines = text.trimEnd().split("\n");
	const shown = lines
		.slice(0, RESULT_LINES)
		.map((line) => printable(line.length > 200 ? `${line.slice(0, 200)}…` : line));
	if (lines.length > RESULT_LINES) shown.push(`… ${plural(lines.length - RESULT_LINES, "more line")}`);
	return `${paint("dim", shown.map((line) => `    ${line}`).join("\n"))}\n`;
}

function callLine({ name, arguments: args }: { name?: string; arguments?: unknown }): string {
	const values = Object.values(args ?? {});
	const gist = values.length === 1 && typeof values[0] === "string" ? values[0] : JSON.stringify(args ?? {});
	return `  ${paint("cyan", `> ${oneLine(name ?? "")}`)} ${oneLine(gist, 200)}\n`;
}

function render(message: Message, alreadyStreamed: string, times: boolean): string {
	const heading = (who: string) => headingAt(who, times ? message.timestamp : undefined);
	const text = textOf(message);
	switch (message.role) {
		case "user":
			return `${heading("user")}${printable(text)}\n`;
		case "assistant": {
			const rest = alreadyStreamed && text.startsWith(alreadyStreamed) ? text.slice(alreadyStreamed.length) : undefined;
			const said =
				rest === undefined
					? `${alreadyStreamed && "\n"}${text && `${heading("assistant")}${printable(text)}\n`}`
					: `${printable(rest)}\n`;
			const cutShort = ["error", "aborted", "length"].includes(message.stopReason ?? "");
			// Pi words every abort alike. `endingOf` says what caused it.
			const cause =
				message.stopReason === "aborted" ? "aborted" : `${message.stopReason}: ${message.errorMessage ?? "cut off"}`;
			return said + toolCallsOf(message).map(callLine).join("") + (cutShort ? aside(cause) : "");
		}
		case "toolResult":
			return excerpt(message.isError ? `error: ${text}` : text);
		case "bashExecution":
			return `${heading("shell")}${oneLine(String(message.command))}\n${excerpt(String(message.output))}`;
		case "custom":
			return message.display ? `${heading("note")}${printable(text)}\n` : "";
		default:
			return "";
	}
}

/** Turns a conversation into text for people. When the conversation is sent again, it leaves out what it has shown. */
export class Transcript {
	readonly #shown = new Set<string>();
	readonly #times: boolean;
	#streamed = "";

	constructor({ times }: { times: boolean }) {
		this.#times = times;
	}

	textFor(update: ConversationUpdate): string {
		if (update.kind === "entry") return this.#entry(update.entry);
		if (update.kind === "event") return this.#event(update.event);
		return "";
	}

	/** Says once how the last job ended, where the session does not know: by its check, a budget, or a Pi that died. */
	endingOf({ lastOutcome, lastOutcomeAt, lastError, lastCheck, activity = "idle" }: Instance): string {
		if (lastCheck && activity === "idle") {
			const ending = [lastOutcome, checkInWords(lastCheck), lastError].filter(Boolean).join(": ");
			return this.#isNew(`ending ${lastOutcomeAt}`) ? aside(ending) : "";
		}
		const wasCutShort =
			(lastOutcome === "interrupted" || lastOutcome === "aborted") && lastError && activity === "idle";
		return wasCutShort && this.#isNew(`ending ${lastOutcomeAt}`) ? aside(`${lastOutcome}: ${lastError}`) : "";
	}

	#entry(entry: PiObject): string {
		if (entry.type === "message") return this.#message(entry.message);
		if (entry.type === "custom_message")
			return this.#message({ ...entry, role: "custom", timestamp: Date.parse(String(entry.timestamp)) });
		return entry.type === "compaction" && this.#isNew(`compaction ${entry.id}`)
			? aside("earlier messages were compacted")
			: "";
	}

	#event(event: PiObject): string {
		if (event.type === "message_end") return this.#message(event.message);
		if (event.type === "extension_ui_request" && event.method !== "setTitle") {
			const said = event.title ?? event.message;
			return typeof said === "string" ? aside(event.method === "notify" ? said : `question: ${said}`) : "";
		}
		const delta = TextDelta.safeParse(event.assistantMessageEvent).data?.delta;
		if (!delta) return "";
		const opening = this.#streamed ? "" : headingAt("assistant", this.#times ? Date.now() : undefined);
		this.#streamed += delta;
		return opening + printable(delta);
	}

	#message(value: unknown): string {
		const message = Message.safeParse(value).data;
		if (!message) return "";
		// A custom message has another timestamp as an entry than it had as an event.
		const identity = message.role === "custom" ? textOf(message) : (message.timestamp ?? this.#shown.size);
		if (!this.#isNew(`${message.role} ${identity} ${message.toolCallId} ${textOf(message).length}`)) return "";
		const streamed = this.#streamed;
		this.#streamed = "";
		return (streamed && message.role !== "assistant" ? "\n" : "") + render(message, streamed, this.#times);
	}

	#isNew(key: string): boolean {
		return this.#shown.size < this.#shown.add(key).size;
	}
}
