import type { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import type { Logger } from "pino";
import { FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import { admit } from "../pairing/admin.ts";
import type { Membership } from "../pairing/membership.ts";
import type { Member } from "../roster.ts";
import { greet, Hello, readGreeting, sendGreeting, type Welcome } from "./greeting.ts";
import { acceptAnyKey, connectPinned, type Identity } from "./pinned-tls.ts";

const MAX_HANDSHAKES = 64;
const MAX_HANDSHAKES_PER_CALLER = 8;

declare const verified: unique symbol;
/** An operator of this fleet, proven by its key. `socket` is destroyed on any loss, and when either end is revoked. */
export type TrustedPeer = { readonly socket: Duplex; readonly member: Member; readonly [verified]: true };

/** Turns relayed streams into channels, checks each peer against the roster, and closes a revoked peer's channels. */
export class Channels {
	readonly #membership: Membership;
	readonly #accept: (peer: TrustedPeer) => void;
	readonly #handshakeMs: number;
	readonly #log: Logger;
	/** Each open channel, with the id of its other end. */
	readonly #open = new Map<Duplex, string>();
	/** Each stream that has yet to become a channel, with the caller that radius claims for it. */
	readonly #unproven = new Map<Duplex, string>();

	constructor(membership: Membership, accept: (peer: TrustedPeer) => void, handshakeMs: number, log: Logger) {
		this.#membership = membership;
		this.#accept = accept;
		this.#handshakeMs = handshakeMs;
		this.#log = log;
	}

	/** The two ends exchange rosters. Each keeps the newer one, and checks the other end against it. */
	async call(
		raw: Duplex,
		member: Member,
		type: "drive" | "compare",
		deadlineMs = this.#handshakeMs,
	): Promise<{ socket: Duplex; welcome: Welcome }> {
		const { identity, roster } = this.#membership.stored;
		const call = await callPinned(raw, identity, member, { type, roster }, deadlineMs);
		try {
			this.#membership.adopt(call.welcome.roster);
			this.#track(call.socket, this.#requireMember(member.id));
			return call;
		} catch (error) {
			raw.destroy();
			throw error;
		}
	}

	answer(raw: Duplex, from: string): void {
		const fromSame = [...this.#unproven.values()].filter((other) => other === from).length;
		if (this.#unproven.size >= MAX_HANDSHAKES || fromSame >= MAX_HANDSHAKES_PER_CALLER) {
			raw.destroy();
			return;
		}
		// The stream is destroyed at this deadline, unless it has become an operator's channel by then.
		const overdue = setTimeout(() => raw.destroy(), this.#handshakeMs).unref();
		const settle = () => {
			clearTimeout(overdue);
			this.#unproven.delete(raw);
		};
		this.#unproven.set(raw.once("close", settle), from);
		this.#receive(raw, settle).catch((error) => {
			this.#log.info({ from, cause: messageOf(error) }, "dropped a caller");
			raw.destroy();
		});
	}

	isOpenWith(id: string): boolean {
		return this.#open.values().some((other) => other === id);
	}

	closeAll(): void {
		for (const socket of [...this.#open.keys(), ...this.#unproven.keys()]) socket.destroy();
	}

	closeRevoked(): void {
		const members = new Set(this.#membership.members.map(({ id }) => id));
		for (const [socket, id] of this.#open) if (!members.has(id)) socket.destroy();
	}

	async #receive(raw: Duplex, settle: () => void): Promise<void> {
		const { socket, id } = await acceptAnyKey(raw, this.#membership.stored.identity);
		const hello = await readGreeting(socket, Hello);
		const member = this.#judge(socket, id, hello);
		if (!member || hello.type !== "drive") {
			socket.end().resume();
			return;
		}
		settle();
		this.#track(socket, member);
		this.#accept({ socket: socket as Duplex, member } as TrustedPeer);
	}

	/** Answers the hello. Returns the caller if it was welcomed. */
	#judge(socket: TLSSocket, id: string, hello: Hello): Member | undefined {
		try {
			if (hello.type === "join") admit(this.#membership, hello.secret, { id, name: hello.name });
			else this.#membership.adopt(hello.roster);
			const member = this.#requireMember(id);
			if (hello.type === "drive" && member.role !== "operator") throw notOperator(member);
			const { roster, grant } = this.#membership.stored;
			sendGreeting(socket, { type: "welcome", roster, grant });
			return member;
		} catch (error) {
			const failure = FleetError.from(error).toFailure();
			this.#log.warn({ id, purpose: hello.type, code: failure.code }, "refused a caller");
			sendGreeting(socket, { type: "refused", failure });
			return undefined;
		}
	}

	#requireMember(id: string): Member {
		const member = this.#membership.member(id);
		if (member) return member;
		throw new FleetError("peer_not_trusted", "One of the two machines is not in the other's roster.");
	}

	#track(socket: Duplex, { id }: Member): void {
		if (socket.destroyed) throw new FleetError("unreachable", "The channel closed as it opened.");
		this.#open.set(socket, id);
		socket.once("close", () => this.#open.delete(socket));
	}
}

export const notOperator = ({ name }: Member): FleetError =>
	new FleetError("not_operator", `"${name}" is a worker, and only an operator can drive other machines.`);

/** Opens a channel to one key and waits for its welcome. Any failure that is not a refusal is `unreachable`. */
export async function callPinned(
	raw: Duplex,
	identity: Identity,
	to: Pick<Member, "id" | "name">,
	hello: Hello,
	deadlineMs: number,
): Promise<{ socket: Duplex; welcome: Welcome }> {
	const overdue = setTimeout(() => raw.destroy(new Error(`no answer in ${deadlineMs / 1000} s`)), deadlineMs);
	try {
		const socket = await connectPinned(raw, identity, to.id);
		return { socket, welcome: await greet(socket, hello) };
	} catch (error) {
		const cause = messageOf(raw.errored ?? error).replace(/\.$/, "");
		raw.destroy();
		if (error instanceof FleetError && !hasCode(error, "unreachable", "radius_unreachable")) throw error;
		throw new FleetError("unreachable", `Cannot reach ${to.name}: ${cause}.`, { cause: error });
	} finally {
		clearTimeout(overdue);
	}
}
