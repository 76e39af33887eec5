// The requests that change a fleet. The machine that is asked carries each change to the others.
import { unowned } from "../../pi/environment.ts";
import { MEMBERSHIP_API, type Spread } from "../../protocol/api/membership.ts";
import type { PeerApi, SupervisorApi } from "../../protocol/api/supervisor-api.ts";
import { FleetError } from "../../protocol/errors.ts";
import { Caller } from "../../protocol/peer/caller.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import type { Machines } from "./machines.ts";
import { type RemoteMachine, SILENCE_MS } from "./remote-machine.ts";

type Tell = (link: Caller<PeerApi>, signal: AbortSignal) => Promise<unknown>;

const HAND_OVER = { isHandOver: true };

/** It carries on if the client leaves, because half of a fleet must not be left without the change. */
async function spread(remotes: RemoteMachine[], tell: Tell): Promise<Spread> {
	const results = await Promise.allSettled(
		remotes.map(async (remote) =>
			tell(await remote.link(new AbortController().signal), AbortSignal.timeout(SILENCE_MS)),
		),
	);
	const names = (status: string) => remotes.filter((_, at) => results[at]?.status === status).map(({ name }) => name);
	return { acknowledged: names("fulfilled"), pending: names("rejected") };
}

export function membershipHandlers({ client }: Context, machines: Machines) {
	const administration = async () => (await machines.load()).administration;
	const apiKey = () => client.env?.PI_RADIUS_API_KEY;

	return {
		async addMachine({ name, destination, self, force }, signal) {
			const mesh = await machines.load();
			if (client.env) mesh.ssh.useShell(unowned(client.env));
			const raw = await mesh.ssh.dial(destination, "client");
			const peer = { name: `pi-fleet on ${oneLine(destination)}` };
			const far = await Caller.open(raw, MEMBERSHIP_API, { peer }).catch((error) =>
				Promise.reject(raw.errored ?? error),
			);
			try {
				if (!mesh.self) await mesh.init({ name: self, radiusUrls: [] });
				const offer = await far.call("offerKey", {}, signal);
				const added = await mesh.administration.add({
					name,
					destination,
					force,
					offer,
					enrol: (enrolment) => far.call("enrol", enrolment),
				});
				await machines.named(added.name)?.link(signal);
				return { ...added, self: mesh.self?.name ?? self };
			} finally {
				far.close();
			}
		},

		offerKey: async () => (await administration()).offerKey(),
		enrol: async (enrolment) => (await administration()).enrol(enrolment).then(() => ({})),
		leave: async (request) => (await machines.load()).leave(request),

		async useRadius({ radiusUrls }) {
			const own = await administration();
			const access = await own.accessFor(radiusUrls, apiKey());
			// A mistyped URL would cut the others off, so they get only one that has answered.
			const told = await spread(apiKey() ? machines.remotes : [], (link, signal) =>
				link.call("takeRadius", access, signal),
			);
			own.useRadius(access);
			const others = machines.mesh?.members.filter(({ self }) => !self).map(({ name }) => name) ?? [];
			return { ...told, pending: others.filter((name) => !told.acknowledged.includes(name)) };
		},

		async handOver({ to }, signal) {
			const own = await administration();
			const remote = machines.named(own.successor(to).name);
			const outdated = machines.remotes.filter((one) => one.lacks("membership")).map(({ name }) => name);
			if (outdated.length > 0)
				throw new FleetError("incompatible", `pi-fleet on ${outdated.join(", ")} is too old to take a new admin key.`);
			const successor = await remote?.link(signal);
			const roster = (await successor?.call("offerAdminKey", {}, signal)) ?? own.offerAdminKey();
			const enrolment = await own.enrolmentFor(roster, apiKey());
			// The new key is stored before any machine is told to trust it.
			await (successor ? successor.call("takeEnrolment", enrolment) : own.enrol(enrolment, HAND_OVER));
			const others = machines.remotes.filter((other) => other !== remote);
			const told = await spread(others, (link, signal) => link.call("takeEnrolment", enrolment, signal));
			await own.enrol(enrolment, HAND_OVER);
			return { ...own.describe(), ...told, acknowledged: [...(remote ? [remote.name] : []), ...told.acknowledged] };
		},

		async recoverFleet({ without }) {
			const own = await administration();
			await own.recover(without, apiKey());
			return own.describe();
		},

		adminToken: async () => (await administration()).describe(),

		async acceptToken({ token }) {
			const own = await administration();
			await own.acceptToken(token);
			return own.describe();
		},
	} satisfies Partial<Handlers<SupervisorApi>>;
}

export function membershipSteps(
	{ client }: Context,
	machines: Machines,
): HandlersOf<"takeRadius" | "offerAdminKey" | "takeEnrolment"> {
	async function askedByAdmin() {
		const { members, administration } = await machines.load();
		if (members.some(({ id, admin }) => admin && id === client.machineId)) return administration;
		throw new FleetError("not_admin", "Only the fleet's admin can hand its role over.");
	}
	return {
		async takeRadius(access) {
			(await machines.load()).administration.useRadius(access);
			return {};
		},
		offerAdminKey: async () => (await askedByAdmin()).offerAdminKey(),
		takeEnrolment: async (enrolment) => (await askedByAdmin()).enrol(enrolment, HAND_OVER).then(() => ({})),
	};
}
