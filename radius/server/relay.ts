import { randomBytes } from "node:crypto";
import type { WebSocket } from "ws";
import { isSignedBy, keyId, sameSecret } from "../../mesh/keys.ts";
import type { Roster } from "../../mesh/roster.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { ToRadius } from "../wire/frames.ts";
import { brokeProtocol, RelayConnection } from "./connection.ts";
import { type Address, type MachineLocation, MachineLocations, toSeen } from "./machine-locations.ts";
import type { Services } from "./services.ts";
import { Switchboard } from "./switchboard.ts";

type Login = Extract<ToRadius, { type: "login" }>;
type Seated = { connection: RelayConnection; machine: string; operator: boolean };

const revoked = () => new FleetError("revoked", "Radius says that this machine has been revoked.");

/** Decides who may hold a link and what each may send. The switchboard carries their streams. */
export class Relay {
	readonly #services: Services;
	readonly #switchboard: Switchboard;
	readonly #locations: MachineLocations;
	/** Connections that have not logged in, oldest first. */
	readonly #notLoggedIn = new Set<RelayConnection>();
	/** The links of members on this process, by fleet. */
	readonly #seated = new Map<string, Set<Seated>>();

	constructor(services: Services) {
		this.#services = services;
		this.#switchboard = new Switchboard(services);
		this.#locations = new MachineLocations(services.cluster, (location) => this.#moved(location));
		services.fleets.onChange((roster) => this.#rosterChanged(roster));
		services.metrics.gauge("links", "Machines logged in to this process.", () => this.#members().length);
	}

	accept(socket: WebSocket): void {
		const { limits } = this.#services;
		if (this.#notLoggedIn.size >= limits.strangers) {
			// Close the oldest. If we refused the newest, idle connections could keep every real machine out.
			const [oldest] = this.#notLoggedIn;
			oldest?.refuse(new FleetError("overloaded", `Radius lets ${limits.strangers} links wait to log in.`));
		}
		const connection = new RelayConnection(socket, this.#services);
		const nonce = randomBytes(16).toString("base64url");
		this.#notLoggedIn.add(connection);
		connection.allow(limits.loginMs);
		connection.onEnd = () => this.#release(connection);
		connection.onFrame = (frame) => {
			if (frame.type === "login")
				this.#register(connection, this.#authenticate(connection, frame, nonce), frame.tickets);
			else if (frame.type === "visit") this.#visit(connection, frame.ticket);
			else throw brokeProtocol(`"${frame.type}" came before the login`);
		};
		connection.send({ type: "challenge", nonce });
	}

	sweep(): void {
		const nowMs = performance.now();
		for (const connection of [...this.#notLoggedIn, ...this.#members()]) {
			if (connection.deadlineMs > nowMs) continue;
			connection.refuse(new FleetError("radius_unreachable", "Radius closed the link, which had run out of time."));
		}
		this.#locations.sweep(this.#services.limits.silenceMs);
	}

	#authenticate(connection: RelayConnection, login: Login, nonce: string): Address {
		const { credentials, fleets } = this.#services;
		const fleet = keyId(login.roster.adminKey);
		if (!fleets.get(fleet) && !sameSecret(login.grant, credentials.grant(fleet))) {
			throw new FleetError("fleet_not_enrolled", "This radius does not know the fleet.");
		}
		if (!isSignedBy(login.key, "login", `${fleet}\n${nonce}`, login.signature)) {
			throw new FleetError("peer_not_trusted", "The login is not signed by the key that it names.");
		}
		const machine = keyId(login.key);
		const roster = fleets.adopt(login.roster);
		if (roster.member(machine)) {
			if (roster.signed.text !== login.roster.text) connection.send({ type: "roster", roster: roster.signed });
			return this.#addressOf(connection, fleet, machine);
		}
		// Do not send the latest roster as proof: it would show a revoked machine who has joined since.
		throw revoked();
	}

	#register(connection: RelayConnection, at: Address, offered: string[]): void {
		const { credentials, fleets, limits, log } = this.#services;
		const { fleet, machine, link } = at;
		const seated = { connection, machine, operator: fleets.get(fleet)?.member(machine)?.role === "operator" };
		const rank = this.#locations.rankForNewLink(at);
		let tickets = offered;
		let reportedAtMs = 0;
		const report = (online: boolean) => {
			reportedAtMs = performance.now();
			this.#locations.report({ at, rank, online, tickets });
		};

		connection.onEnd = () => {
			this.#seated.get(fleet)?.delete(seated);
			this.#release(connection);
			report(false);
			log.debug(at, "a machine left");
		};
		connection.onFrame = (frame) => {
			connection.allow(limits.silenceMs);
			// Any frame shows that the machine is alive, since its pings can be queued behind a transfer.
			if (performance.now() - reportedAtMs > limits.silenceMs / 8) {
				reportedAtMs = performance.now();
				this.#locations.renew({ at, rank, online: true, tickets }, () => connection.isOpen);
			}
			if (frame.type === "ping") connection.send({ type: "pong" });
			else if (frame.type === "who") connection.send({ type: "seen", machines: this.#locations.of(fleet) });
			else if (frame.type === "open") this.#open(link, frame.stream, this.#locations.find(fleet, frame.to));
			else if (frame.type === "update") {
				if (keyId(frame.roster.adminKey) !== fleet) throw brokeProtocol("the roster is another fleet's");
				tickets = frame.tickets;
				report(true);
				fleets.adopt(frame.roster);
			} else this.#forward(link, frame);
		};
		this.#notLoggedIn.delete(connection);
		this.#seated.set(fleet, (this.#seated.get(fleet) ?? new Set()).add(seated));
		this.#plug(connection, at, limits.silenceMs);
		report(true);
		connection.send({ type: "seen", machines: this.#locations.of(fleet) });
		const pass = { token: credentials.memberToken(fleet, machine), grant: credentials.grant(fleet) };
		connection.send({ type: "welcome", pass });
		log.debug(at, "a machine logged in");
	}

	/** A joining machine never counts as logged in. It gets one stream to its inviter, limited in time and bytes. */
	#visit(connection: RelayConnection, ticket: string): void {
		const { limits } = this.#services;
		const inviter = this.#locations.inviterWith(ticket);
		if (!inviter) {
			throw new FleetError("bad_invite", "This invite has been used, or the machine that made it is not connected.");
		}
		let opened = false;
		let spentBytes = 0;
		connection.onFrame = (frame, bytes) => {
			spentBytes += bytes;
			if (spentBytes > limits.visitBytes) {
				throw new FleetError("too_large", `A machine that is joining may send ${limits.visitBytes} bytes.`);
			}
			if (frame.type === "open" && !opened) {
				opened = true;
				this.#open(connection.id, frame.stream, this.#locations.find(inviter.fleet, inviter.machine));
			} else this.#forward(connection.id, frame);
		};
		this.#plug(connection, this.#addressOf(connection, inviter.fleet, ticket), limits.visitMs);
		connection.send({ type: "welcome" });
	}

	#open(link: string, stream: string, to: Address | undefined): void {
		this.#switchboard.open(link, stream, to);
		if (to) void this.#locations.check(to.node);
	}

	#forward(link: string, frame: ToRadius): void {
		if (frame.type === "data" || frame.type === "credit" || frame.type === "reset")
			this.#switchboard.forward(link, frame);
		else throw brokeProtocol(`"${frame.type}" is out of place`);
	}

	#moved(location: MachineLocation): void {
		const { at, online } = location;
		const stale = (peer: Address) => peer.machine === at.machine && (!online || peer.link !== at.link);
		for (const { connection, machine, operator } of this.#seated.get(at.fleet) ?? []) {
			if (machine !== at.machine) {
				this.#switchboard.cut(connection.id, stale);
				if (operator) connection.send({ type: "seen", machines: [toSeen(location)] });
			} else if (online && connection.id !== at.link) {
				const remedy = "If this repeats, two machines share one fleet.json. Remove it from one and join again.";
				connection.refuse(new FleetError("disconnected", "This machine's key has logged in elsewhere.", { remedy }));
			}
		}
	}

	#rosterChanged(roster: Roster): void {
		for (const { connection, machine } of this.#seated.get(roster.fleet) ?? []) {
			connection.send({ type: "roster", roster: roster.signed });
			if (!roster.member(machine)) connection.refuse(revoked());
		}
		this.#locations.dropRevoked(roster);
	}

	#plug(connection: RelayConnection, at: Address, allowedMs: number): void {
		connection.allow(allowedMs);
		this.#switchboard.plug({ at, send: (frame) => connection.send(frame), queuedBytes: () => connection.queuedBytes });
	}

	#release(connection: RelayConnection): void {
		this.#notLoggedIn.delete(connection);
		this.#switchboard.unplug(connection.id);
	}

	#addressOf(connection: RelayConnection, fleet: string, machine: string): Address {
		return { fleet, machine, node: this.#services.cluster.node, link: connection.id };
	}

	#members(): RelayConnection[] {
		return [...this.#seated.values()].flatMap((links) => Array.from(links, ({ connection }) => connection));
	}
}
