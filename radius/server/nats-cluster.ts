import { connect, credsAuthenticator, type NatsConnection, RequestError } from "@nats-io/transport-node";
import type { Logger } from "pino";
import type * as z from "zod";
import { decode, encode } from "../../mesh/encoding.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import { Cluster, type Topic } from "./cluster.ts";

const JOIN_WAIT_MS = 300;
const PATIENCE_MS = 2_000;
/** One write for each renewal would be a third of the work of a busy process. */
const RENEWAL_WAIT_MS = 100;

/** The contents of a credentials file, and PEM text. Any of `tls` makes TLS a must. */
export type NatsAccess = { creds?: string; tls?: { ca?: string; cert?: string; key?: string } };

/** Radius processes that share an API key, on core NATS. */
export class NatsCluster extends Cluster {
	readonly #nats: NatsConnection;
	readonly #prefix: string;
	readonly #log: Logger;
	readonly #catchUps: ((node: string | undefined) => void)[] = [];
	readonly #renewals: (() => void)[] = [];
	#renewalTimer: NodeJS.Timeout | undefined;
	#connected = true;

	/** `urls` is a comma-separated list. A user and password, or a token, may be part of the first. */
	static async connect(
		urls: string,
		clusterId: string,
		log: Logger,
		{ creds, tls }: NatsAccess = {},
	): Promise<NatsCluster> {
		try {
			const servers = urls.split(",").map((url) => new URL(url.includes("://") ? url.trim() : `nats://${url.trim()}`));
			const [user, pass] = [servers[0]?.username, servers[0]?.password].map((part) => decodeURIComponent(part ?? ""));
			const nats = await connect({
				servers: servers.map(({ host }) => host),
				...(pass ? { user, pass } : user ? { token: user } : {}),
				...(creds !== undefined && { authenticator: credsAuthenticator(Buffer.from(creds)) }),
				...((tls || servers.some(({ protocol }) => protocol === "tls:")) && { tls: { ...tls } }),
				name: "pi-fleet radius",
				noEcho: true,
				timeout: 5_000,
				pingInterval: 5_000,
				maxReconnectAttempts: -1,
				reconnectTimeWait: 250,
				ignoreAuthErrorAbort: true,
			});
			return new NatsCluster(nats, clusterId, log);
		} catch (error) {
			throw new FleetError("radius_start_failed", `Cannot connect to NATS: ${messageOf(error)}.`, {
				remedy: "Check that nats-server is running, and the --nats URL, the credentials and the certificates.",
			});
		}
	}

	private constructor(nats: NatsConnection, clusterId: string, log: Logger) {
		super();
		this.#nats = nats;
		this.#prefix = `radius.v1.${clusterId}`;
		this.#log = log;
		nats.subscribe(this.#subject("alive", this.node), { callback: (_, request) => void request.respond() });
		nats.subscribe(this.#subject("hello"), {
			callback: (error, hello) => {
				if (error) return;
				this.#gap(hello.string());
				hello.respond();
			},
		});
		void this.#watch();
	}

	override get healthy(): boolean {
		return this.#connected && !this.#nats.isClosed();
	}

	override publish(topic: Topic, message: unknown, node?: string): void {
		// A renewal that came after the news of a change would undo it.
		this.#sendRenewals();
		this.#send(topic, message, node);
	}

	override renew(topic: Topic, message: unknown, stillHolds: () => boolean): void {
		this.#renewals.push(() => stillHolds() && this.#send(topic, message));
		this.#renewalTimer ??= setTimeout(() => this.#sendRenewals(), RENEWAL_WAIT_MS).unref();
	}

	override subscribe<Message>(topic: Topic, schema: z.ZodType<Message>, receive: (message: Message) => void): void {
		for (const subject of [this.#subject(topic), this.#subject(topic, this.node)]) {
			this.#nats.subscribe(subject, {
				callback: (error, delivery) => {
					try {
						if (error) throw error;
						const message = decode(schema, delivery.data);
						if (message) receive(message);
					} catch (err) {
						this.#log.warn({ err, topic }, "dropped a message from NATS");
					}
				},
			});
		}
	}

	override onGap(catchUp: (node: string | undefined) => void): void {
		this.#catchUps.push(catchUp);
	}

	override async join(): Promise<void> {
		const options = { strategy: "timer", maxWait: JOIN_WAIT_MS } as const;
		const answers = this.#nats.requestMany(this.#subject("hello"), this.node, options);
		this.#gap(undefined);
		// NATS answers "no responders" when no other radius process is running.
		const others = await answers.then((all) => Array.fromAsync(all)).catch(() => []);
		this.#log.info({ subjects: `${this.#prefix}.>`, others: others.length }, "joined NATS");
	}

	override async isGone(node: string): Promise<boolean> {
		if (!this.healthy) return true;
		return this.#nats.request(this.#subject("alive", node), undefined, { timeout: PATIENCE_MS }).then(
			() => false,
			(error) => error instanceof RequestError && error.isNoResponders(),
		);
	}

	override async close(): Promise<void> {
		if (this.healthy) await unlessAborted(this.#nats.flush(), AbortSignal.timeout(PATIENCE_MS)).catch(() => {});
		await this.#nats.close();
	}

	#sendRenewals(): void {
		clearTimeout(this.#renewalTimer);
		this.#renewalTimer = undefined;
		for (const send of this.#renewals.splice(0)) send();
	}

	#send(topic: Topic, message: unknown, node?: string): void {
		if (this.healthy) this.#nats.publish(this.#subject(topic, node), encode(message));
	}

	async #watch(): Promise<void> {
		for await (const { type } of this.#nats.status()) {
			if (type !== "disconnect" && type !== "reconnect") continue;
			this.#connected = type === "reconnect";
			if (this.#connected) void this.join();
			else this.#log.warn("lost NATS; machines on other radius processes are out of reach");
		}
	}

	#gap(node: string | undefined): void {
		for (const catchUp of this.#catchUps) catchUp(node);
	}

	#subject(topic: Topic | "hello" | "alive", node = "all"): string {
		return `${this.#prefix}.${topic}.${node}`;
	}
}
