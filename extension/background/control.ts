// The actions of `subagent_control`, which `/fleet` offers too.
import { Message, textOf, toolCallsOf } from "../../pi/messages.ts";
import { hasCode } from "../../protocol/errors.ts";
import { parseJson } from "../../protocol/lines.ts";
import { firstLine, oneLine, printable } from "../../protocol/text.ts";
import { refusal } from "../describe-failure.ts";
import { followUpPacket } from "../subagent/prompts.ts";
import type { Child, Children } from "./children.ts";
import type { Delivery } from "./delivery.ts";
import { lineOf } from "./display.ts";
import type { NewChild } from "./entries.ts";

const LISTED = 40;
const STEPS_SHOWN = 8;
const STOP_MS = 20_000;

export type ControlRequest = { action: keyof typeof ACTIONS; name?: string; message?: string; timeoutSeconds?: number };
type Controlled = {
	children: Children;
	delivery: Delivery;
	start(children: NewChild[], maxWakes: number): Promise<unknown>;
	stop(children: Child[], reason: string): Promise<void>;
};
type Action = (
	background: Controlled,
	request: { name?: string; message?: string; timeoutSeconds?: number },
	signal: AbortSignal,
) => Promise<string>;

const hasEnded = ({ deliveredAs, view }: Child): boolean => Boolean(deliveredAs ?? view?.result ?? view?.isEnding);
const namesOf = (children: Child[]): string => children.map(({ name }) => name).join(", ");

function textIn(message: string | undefined): string {
	if (message?.trim()) return message;
	throw refusal("That needs a message.", "Say what the subagent should do.");
}

/** Resolves with those that are still running when the time is up. */
async function waitFor({ children, delivery }: Controlled, awaited: Child[], signal: AbortSignal, timeoutMs?: number) {
	const running = () => awaited.filter((child) => !delivery.hasResult(child) && !child.isForeign);
	const endMs = Date.now() + (timeoutMs ?? Number.POSITIVE_INFINITY);
	// The delivery's clock notifies for as long as a child is awaited.
	await children.changed.until(() => running().length === 0 || Date.now() >= endMs, signal);
	return running();
}

async function latestSteps({ connection }: Children, instance: string, signal: AbortSignal): Promise<string[]> {
	let steps: string[] = [];
	for await (const { entries } of (await connection.open(signal)).stream(
		"history",
		{ instance, markRead: false },
		signal,
	)) {
		for (const json of entries) {
			const message = Message.safeParse(Object(parseJson(json)).message).data;
			if (message?.role === "user" && textOf(message).includes("\n<task>\n")) steps = [];
			if (message?.role !== "assistant") continue;
			const calls = toolCallsOf(message).map(({ name, arguments: args }) => `→ ${name} ${JSON.stringify(args)}`);
			steps = [...steps, ...[textOf(message), ...calls].filter(Boolean).map((step) => oneLine(step, 300))].slice(
				-STEPS_SHOWN,
			);
		}
	}
	return steps;
}

const ACTIONS = {
	async list({ children }) {
		const latest = new Map(children.all.map((child) => [child.name, child]));
		const shown = [...latest.values()].filter((child, at) => !child.deliveredAs || at >= latest.size - LISTED);
		return shown.map(lineOf).join("\n") || "This conversation has no background subagents.";
	},

	async status({ children }, { name }, signal) {
		const child = children.named(name);
		const address = !hasEnded(child) && child.view?.address;
		const steps = address ? await latestSteps(children, address, signal).catch(() => []) : [];
		return printable([lineOf(child), ...steps].join("\n"));
	},

	async steer({ children }, { name, message }, signal) {
		const child = children.named(name);
		const text = textIn(message);
		const finished = () => refusal(`${child.name} has finished.`, "Send it a follow-up instead.");
		// A steer that came before the task would be taken for it.
		await children.changed.until(() => hasEnded(child) || child.view?.isPrompted || children.problem, signal);
		const instance = child.view?.address;
		if (hasEnded(child)) throw finished();
		if (!instance) throw refusal(`${child.name} cannot be reached.`, children.problem ?? "");
		// Pi would run a message that starts with a slash as a command.
		const steer = {
			instance,
			commandId: crypto.randomUUID(),
			text: `From the agent that sent you: ${text}`,
			steer: true,
		};
		await children.connection.call("submit", steer, signal).catch((error) => {
			throw hasCode(error, "not_running", "unknown_instance") ? finished() : error;
		});
		return `${child.name} reads that after its current step.`;
	},

	async follow_up(background, { name, message }, signal) {
		const child = background.children.named(name);
		const text = textIn(message);
		if (!hasEnded(child)) throw refusal(`${child.name} is still running.`, "Steer it, or wait for it.");
		await waitFor(background, [child], signal);
		const { id, ...plan } = child.plan;
		const packet = followUpPacket(plan.isolate, child.contract, text);
		await background.start(
			[{ plan: { ...plan, packet, follows: id }, task: firstLine(text), contract: child.contract }],
			child.maxWakes,
		);
		return `${child.name} is working on that. Its result will arrive by itself.`;
	},

	async wait(background, { name, timeoutSeconds }, signal) {
		const { children } = background;
		const awaited = name?.trim() ? [children.named(name)].filter((child) => !child.deliveredAs) : children.awaited;
		if (awaited.length === 0) return "There is nothing to wait for: every result is in this conversation already.";
		const timeoutMs = timeoutSeconds && timeoutSeconds > 0 ? timeoutSeconds * 1000 : undefined;
		const running = await waitFor(background, awaited, signal, timeoutMs);
		const ended = awaited.filter((child) => !running.includes(child));
		const lines = running.map((child) => `Still running: ${lineOf(child)}`);
		return [...(ended.length > 0 ? [`Finished: ${namesOf(ended)}. The results follow.`] : []), ...lines].join("\n");
	},

	async stop(background, { name }, signal) {
		const child = background.children.named(name);
		if (hasEnded(child)) return `${child.name} has finished already.`;
		await background.stop([child], "It was stopped by its parent.");
		const [running] = await waitFor(background, [child], signal, STOP_MS);
		return running
			? `${child.name} is stopped as soon as its machine answers.`
			: `Stopped ${child.name}. What it had done follows.`;
	},
} satisfies Record<string, Action>;

export const control = (background: Controlled, request: ControlRequest, signal: AbortSignal): Promise<string> =>
	(ACTIONS[request.action] as Action)(background, request, signal);
