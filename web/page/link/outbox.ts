// A message is stored with its command id before it is sent, and is sent until the instance has it. The instance runs
// a command id once, so neither a lost reply, a reload nor a second tab can double it.
import { signal } from "@preact/signals";
import { get, update } from "idb-keyval";
import type { Failure } from "../../../protocol/errors.ts";
import { ask, failureOf, type Params } from "./ask.ts";
import { token } from "./session.ts";

const KEY = "outbox";
const RETRY_MS = 3_000;
/** With these, nothing is wrong with the message. */
const PASSING = ["unreachable", "disconnected", "supervisor_unavailable", "outcome_unknown", "not_logged_in"];

export type Outgoing = Params<"send"> & { failure?: Failure };

export const outbox = signal<Outgoing[]>([]);
/** Messages that an instance has accepted while it was busy, and has not begun on. */
export const accepted = signal<Outgoing[]>([]);
const sendingTo = new Set<string>();

async function change(edit: (all: Outgoing[]) => Outgoing[]): Promise<void> {
	await update<Outgoing[]>(KEY, (all = []) => edit(all));
	await resumeSending();
}

export const discard = ({ commandId }: Outgoing): Promise<void> =>
	change((all) => all.filter((one) => one.commandId !== commandId));

const mark = ({ commandId }: Outgoing, failure?: Failure): Promise<void> =>
	change((all) => all.map((one) => (one.commandId === commandId ? { ...one, failure } : one)));

export const sendAgain = (message: Outgoing): Promise<void> => mark(message);

/** Resolves once the message is stored on this device. */
export const post = (message: Omit<Outgoing, "commandId">): Promise<void> =>
	change((all) => [...all, { ...message, commandId: crypto.randomUUID() }]);

async function sendInOrder(instance: string): Promise<void> {
	const next = () => token.value && outbox.value.find((one) => one.instance === instance && !one.failure);
	for (let message = next(); message; message = next()) {
		try {
			const { ahead } = await ask("send", message);
			if (ahead > 0) accepted.value = [...accepted.value, message];
			await discard(message);
		} catch (error) {
			const failure = failureOf(error);
			if (PASSING.includes(failure.code)) await new Promise((resume) => setTimeout(resume, RETRY_MS));
			else await mark(message, failure);
		}
	}
}

export async function resumeSending(): Promise<void> {
	outbox.value = (await get<Outgoing[]>(KEY)) ?? [];
	for (const { instance } of outbox.value) {
		if (sendingTo.has(instance)) continue;
		sendingTo.add(instance);
		void sendInOrder(instance).finally(() => sendingTo.delete(instance));
	}
}
