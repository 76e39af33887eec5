// Web Push. Nothing is sent anywhere until a device has subscribed.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { generateVAPIDKeys, sendNotification, WebPushError } from "web-push";
import * as z from "zod";
import { type Attention, FleetError } from "../../client/index.ts";
import { backoffDelayMs } from "../../protocol/backoff.ts";
import { messageOf } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { readJson, writeJson } from "../../system/files.ts";
import type { FleetUpdate, Row } from "../messages.ts";
import type { Notice } from "../notice.ts";
import { readableError } from "../provider-error.ts";
import type { Devices } from "./devices.ts";

const RETRY = { baseDelayMs: 1_000, maxDelayMs: 120_000 };
/** This many take about ten minutes. */
const MAX_ATTEMPTS = 12;
const TIMEOUT_MS = 20_000;
const TTL_SECONDS = 24 * 3600;
const MAX_WAITING = 256;

const Keys = z.object({ publicKey: z.string(), privateKey: z.string() });
const Told = z.record(z.string(), z.array(z.string()));

/** A stall may be only a slow command, and whoever aborted a run knows of it. */
function noticeOf(row: Row, need: Attention): Notice | undefined {
	const say = (what: string, body = row.note): Notice => ({
		title: oneLine(`${row.label} ${what}`, 100),
		body: oneLine(body, 300),
		tag: `${row.id} ${need.key}`,
		path: need.kind === "question" ? "#/" : `#/i/${encodeURIComponent(row.address)}`,
	});
	switch (need.kind) {
		case "question":
			return say("asks", [need.question.title, need.question.message].filter(Boolean).join(" "));
		case "finished":
			return say("finished");
		case "failure":
			return need.failure?.kind === "aborted" ? undefined : say("failed", need.error && readableError(need.error));
		case "down":
			return say("is down");
		case "budget":
			return say("reached its budget", row.task);
		case "stall":
			return undefined;
	}
}

export class Push {
	readonly #dir: string;
	readonly #devices: Devices;
	readonly #subject: string;
	readonly #warn: (text: string) => void;
	readonly #limit = pLimit(8);

	constructor(dir: string, devices: Devices, origin: string, warn: (text: string) => void) {
		this.#dir = dir;
		this.#devices = devices;
		// Push services want a contact, and Apple's refuses one on localhost.
		this.#subject = /^https:\/\/(?!localhost|127\.)/.test(origin) ? origin : "mailto:pi-fleet@example.com";
		this.#warn = warn;
	}

	get publicKey(): string {
		return this.#keys.publicKey;
	}

	/** Announces each new need once, also one that arose while no server ran. */
	async follow(feed: AsyncIterable<FleetUpdate[]>, signal: AbortSignal): Promise<void> {
		const file = join(this.#dir, "pushed.json");
		const told = new Map(Object.entries(readJson(file, Told) ?? {}));
		for await (const updates of feed) {
			const before = JSON.stringify([...told]);
			const notices = updates.flatMap((update) => (update.type === "rows" ? this.#newsIn(update, told) : []));
			try {
				if (JSON.stringify([...told]) !== before) writeJson(file, Object.fromEntries(told), { durable: false });
				for (const notice of notices) this.#announce(notice, signal);
			} catch (error) {
				this.#warn(`Could not send a notification: ${messageOf(error)}`);
			}
		}
	}

	async test(device: string): Promise<void> {
		const remedy = "Turn notifications off and on again, and check that the server can reach the internet.";
		if (!this.#devices.subscriptionOf(device))
			throw new FleetError("failed", "This device has no subscription.", { remedy });
		const notice = { title: "pi-fleet", body: "Notifications work on this device.", tag: "test", path: "#/" };
		await this.#send(device, notice).catch((error) => {
			throw new FleetError("failed", `The push service did not take it: ${reasonOf(error)}`, { remedy });
		});
	}

	get #keys(): z.infer<typeof Keys> {
		const file = join(this.#dir, "push-keys.json");
		const stored = readJson(file, Keys);
		const keys = stored ?? generateVAPIDKeys();
		if (!stored) writeJson(file, keys);
		return keys;
	}

	#newsIn({ whole, rows, removed }: Extract<FleetUpdate, { type: "rows" }>, told: Map<string, string[]>): Notice[] {
		const present = new Set(rows.map(({ address }) => address));
		for (const address of whole ? new Set(told.keys()).difference(present) : removed) told.delete(address);
		return rows.flatMap((row) => {
			const { address, state, needs = [] } = row;
			// Its questions may be missing from what is remembered of it, and would seem new when it is back.
			if (state === "unreachable") return [];
			const known = told.get(address) ?? [];
			const keys = needs.filter(({ kind }) => kind !== "stall").map(({ key }) => key);
			// An unread outcome is out of sight while the instance is busy, and is not news when it shows again.
			const lasting = known.filter((key) => key !== "down" && !keys.includes(key)).slice(-3);
			if (keys.length + lasting.length > 0) told.set(address, [...lasting, ...keys]);
			else told.delete(address);
			return needs.flatMap((need) => (!known.includes(need.key) && noticeOf(row, need)) || []);
		});
	}

	#announce(notice: Notice, signal: AbortSignal): void {
		for (const { id, name, push } of this.#devices.list()) {
			if (!push) continue;
			const complain = (why: string) => signal.aborted || this.#warn(`${name} did not get a notification: ${why}`);
			if (this.#limit.pendingCount >= MAX_WAITING) complain("too many are waiting");
			else this.#limit(() => this.#sendPatiently(id, notice, signal)).catch((error) => complain(reasonOf(error)));
		}
	}

	async #sendPatiently(device: string, notice: Notice, signal: AbortSignal): Promise<void> {
		for (let attempt = 1; ; attempt++) {
			try {
				return await this.#send(device, notice);
			} catch (error) {
				const isFinal = error instanceof WebPushError && error.statusCode < 500 && error.statusCode !== 429;
				if (isFinal || attempt >= MAX_ATTEMPTS) throw error;
				await sleep(backoffDelayMs(RETRY, attempt, Math.random()), undefined, { signal });
			}
		}
	}

	async #send(device: string, notice: Notice): Promise<void> {
		const subscription = this.#devices.subscriptionOf(device);
		if (!subscription) return;
		try {
			await sendNotification(subscription, JSON.stringify(notice), {
				vapidDetails: { subject: this.#subject, ...this.#keys },
				...{ TTL: TTL_SECONDS, urgency: "high", timeout: TIMEOUT_MS },
				proxy: process.env.https_proxy || process.env.HTTPS_PROXY || undefined,
			});
		} catch (error) {
			// The browser has dropped the subscription.
			if (error instanceof WebPushError && [404, 410].includes(error.statusCode))
				this.#devices.subscribe(device, undefined);
			throw error;
		}
	}
}

const reasonOf = (error: unknown): string =>
	error instanceof WebPushError ? `status ${error.statusCode}` : messageOf(error);
