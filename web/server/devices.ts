// Log-in links and the devices that they became. Each is a file or folder of its own that is made once and then only
// deleted, so the server and the commands need no lock, and no write can bring a revoked device back.
import { hash, randomBytes, timingSafeEqual } from "node:crypto";
import { existsSync, rmSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { namesIn, readJson, writeJson } from "../../system/files.ts";

export const LINK_MINUTES = 10;
const SEEN_EVERY_MS = 60_000;

const Link = z.object({ expiresAt: z.string() });
const Credential = z.object({ name: z.string(), hash: z.hash("sha256"), createdAt: z.string() });
const Seen = z.object({ at: z.string() });
export const Subscription = z.object({
	endpoint: z.url({ protocol: /^https$/ }).max(2048),
	keys: z.object({ p256dh: z.base64url().length(87), auth: z.base64url().min(22).max(64) }),
});
export type Subscription = z.infer<typeof Subscription>;

export type Device = { id: string; name: string; createdAt: string; lastSeenAt: string; push: boolean };

const newSecret = (): string => randomBytes(32).toString("base64url");
/** The secrets are random, so a slow hash would add nothing. */
const digest = (secret: string): string => hash("sha256", secret);

export class Devices {
	readonly #links: string;
	readonly #devices: string;

	constructor(dir: string) {
		this.#links = join(dir, "links");
		this.#devices = join(dir, "devices");
	}

	/** The secret is in the fragment, which a browser sends to no proxy and no log. */
	newLink(origin: string): { url: string; expiresAt: string } {
		for (const name of namesIn(this.#links)) {
			const file = join(this.#links, name);
			if (name.endsWith(".json") && !this.#isFresh(file)) rmSync(file, { force: true });
		}
		const secret = newSecret();
		const expiresAt = new Date(Date.now() + LINK_MINUTES * 60_000).toISOString();
		writeJson(join(this.#links, `${digest(secret)}.json`), { expiresAt });
		return { url: `${origin}/#login=${secret}`, expiresAt };
	}

	/** Uses up the link, and returns the new device's token. Undefined if the link is unknown, used or expired. */
	logIn(linkSecret: string, name: string): string | undefined {
		const link = join(this.#links, `${digest(linkSecret)}.json`);
		if (!this.#isFresh(link)) return undefined;
		unlinkSync(link);
		const [id, secret] = [randomBytes(4).toString("hex"), newSecret()];
		const credential = { name: oneLine(name, 64), hash: digest(secret), createdAt: new Date().toISOString() };
		writeJson(this.#file(id, "credential"), credential);
		return `${id}.${secret}`;
	}

	/** The id of the device that has this token. */
	identify(token: string): string | undefined {
		const [, id, secret = ""] = token.match(/^([0-9a-f]{8})\.([\w-]{43})$/) ?? [];
		const credential = id && readJson(this.#file(id, "credential"), Credential);
		if (!id || !credential || !timingSafeEqual(Buffer.from(credential.hash), Buffer.from(digest(secret))))
			return undefined;
		this.#noteSeen(id);
		return id;
	}

	has(id: string): boolean {
		return existsSync(this.#file(id, "credential"));
	}

	list(): Device[] {
		const devices = namesIn(this.#devices).flatMap((id) => {
			const credential = readJson(this.#file(id, "credential"), Credential);
			if (!credential) return [];
			const { name, createdAt } = credential;
			const lastSeenAt = readJson(this.#file(id, "seen"), Seen)?.at ?? createdAt;
			return { id, name, createdAt, lastSeenAt, push: this.subscriptionOf(id) !== undefined };
		});
		return devices.sort((a, b) => a.createdAt.localeCompare(b.createdAt));
	}

	/** `wanted` is a device's id, the start of one, or its name. */
	revoke(wanted: string): Device {
		const [device, another] = this.list().filter(
			({ id, name }) => name === wanted || (wanted && id.startsWith(wanted)),
		);
		if (!device || another)
			throw new FleetError("unknown_device", `${another ? "More than one" : "No"} device is "${oneLine(wanted, 64)}".`);
		rmSync(join(this.#devices, device.id), { recursive: true, force: true });
		return device;
	}

	/** Also cancels the links that nobody has used. */
	revokeAll(): Device[] {
		const devices = this.list();
		for (const dir of [this.#links, this.#devices]) rmSync(dir, { recursive: true, force: true });
		return devices;
	}

	subscriptionOf(id: string): Subscription | undefined {
		return this.has(id) ? readJson(this.#file(id, "push"), Subscription) : undefined;
	}

	/** A browser that logs in again keeps its subscription, which must not then serve two devices. */
	subscribe(id: string, subscription: Subscription | undefined): void {
		for (const other of namesIn(this.#devices)) {
			if (other === id || (subscription && this.subscriptionOf(other)?.endpoint === subscription.endpoint))
				rmSync(this.#file(other, "push"), { force: true });
		}
		if (subscription) writeJson(this.#file(id, "push"), subscription);
	}

	#file(id: string, name: "credential" | "seen" | "push"): string {
		return join(this.#devices, id, `${name}.json`);
	}

	#isFresh(link: string): boolean {
		return Date.parse(readJson(link, Link)?.expiresAt ?? "") > Date.now();
	}

	#noteSeen(id: string): void {
		const file = this.#file(id, "seen");
		if (Date.now() - Date.parse(readJson(file, Seen)?.at ?? "") < SEEN_EVERY_MS) return;
		try {
			writeJson(file, { at: new Date().toISOString() }, { durable: false });
		} catch {
			// A full disk must not lock the user out.
		}
	}
}
