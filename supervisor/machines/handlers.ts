import type { Logger } from "pino";
import { unowned } from "../../pi/environment.ts";
import type { Machine } from "../../protocol/api/machines.ts";
import type { PeerApi, SupervisorApi } from "../../protocol/api/supervisor-api.ts";
import { withTimeout } from "../../protocol/condition.ts";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import type { Endpoint } from "../../protocol/peer/direct.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import type { Joined } from "../../radius/member/mesh.ts";
import type { Context } from "../handlers/context.ts";
import { passes } from "./filter.ts";
import type { Machines } from "./machines.ts";
import type { RemoteMachine } from "./remote-machine.ts";

/** Listing a machine's models takes starting a Pi there. */
const ABILITIES_MS = 15_000;
const REPORT_MS = 5_000;

const joined = ({ self: { name, role }, operators }: Joined) => ({ name, role, operators });

async function examine(remote: RemoteMachine, log: Logger, signal: AbortSignal): Promise<Partial<Machine>> {
	const failure = remote.usesSsh
		? await remote.link(signal, 0).then(
				() => undefined,
				(error) => FleetError.from(error).toFailure(),
			)
		: undefined;
	if (failure || !(await remote.listPromptly(signal)))
		return { reachable: false, failure, ...(remote.seenAt && { lastSeenAt: remote.seenAt }) };
	const patience = withTimeout(signal, ABILITIES_MS);
	const abilities = await remote
		.link(patience)
		.then((link) => link.call("abilities", {}, patience))
		.catch((err) => void log.warn({ err, machine: remote.name }, "a machine did not list its abilities"));
	return { ...abilities, reachable: true, lastSeenAt: remote.seenAt };
}

/** Pairing, and the requests that span machines. */
export function machineHandlers({ fleet, client }: Context, machines: Machines, here: Endpoint<PeerApi>) {
	return {
		init: async (request) =>
			joined(await (await machines.load()).init({ ...request, apiKey: client.env?.PI_RADIUS_API_KEY })),
		join: async (request) => joined(await (await machines.load()).join(request)),
		invite: async ({ role }) => (await machines.load()).invite(role),
		revoke: async ({ name }) => (await machines.load()).revoke(name),

		async machines(_, signal) {
			if (client.env) machines.mesh?.ssh.useShell(unowned(client.env));
			const [members = [], abilities, examined] = await Promise.all([
				machines.mesh?.survey(),
				here.call("abilities", {}, signal),
				Promise.all(
					machines.remotes.map(async (remote) => [remote.name, await examine(remote, fleet.log, signal)] as const),
				),
			]);
			const found = new Map(examined);
			const self = {
				...abilities,
				name: fleet.machine,
				role: machines.mesh?.self?.role,
				admin: members.find((member) => member.self)?.admin,
				self: true,
				reachable: true,
			};
			const others = members
				.filter((member) => !member.self)
				.map(({ name, role, admin, ssh, online, lastSeenAt }) => ({
					name,
					role,
					admin,
					ssh,
					self: false,
					reachable: online,
					lastSeenAt,
					...found.get(name),
				}));
			return { machines: [{ ...self, lastSeenAt: new Date().toISOString() }, ...others], radius: machines.radius };
		},

		async list({ allMachines, ...filter }, signal) {
			const named = machines.named(filter.machine);
			const isScoped = filter.machine !== undefined;
			const remotes = isScoped ? (named ? [named] : []) : allMachines ? machines.remotes : [];
			const replies = await Promise.all(
				remotes.map(async (remote) => ({ remote, heard: await remote.listPromptly(signal) })),
			);
			const local = named ? { instances: [], warnings: [], hosted: undefined } : await here.call("list", {}, signal);
			const chosen = (instances: Instance[]) => instances.filter((one) => passes(filter, one, fleet.machine));
			const unlisted = isScoped || allMachines ? [] : machines.remotes.flatMap((remote) => remote.all());
			const elsewhere = chosen(unlisted).filter(({ movedTo }) => !movedTo).length;
			return {
				instances: chosen([...local.instances, ...replies.flatMap(({ remote, heard }) => heard ?? remote.all(true))]),
				...(elsewhere > 0 && { elsewhere }),
				...(local.hosted && (filter.label ?? filter.repository) === undefined && { hosted: local.hosted }),
				warnings: [
					...local.warnings,
					...replies.flatMap(({ remote: { name, seenAt }, heard }) =>
						heard ? [] : `${name} is unreachable${seenAt ? `, last seen ${seenAt}` : ""}.`,
					),
				],
			};
		},

		async report(request, signal) {
			const patience = withTimeout(signal, REPORT_MS);
			const warnings: string[] = [];
			async function ask({ name }: RemoteMachine, link: Promise<Endpoint<PeerApi>>) {
				try {
					return [{ name, self: false, jobs: await (await link).call("jobs", request, patience) }];
				} catch (error) {
					warnings.push(
						`The jobs of ${name} are missing. ${patience.aborted ? "It does not answer." : messageOf(error)}`,
					);
					return [];
				}
			}
			const others = await Promise.all(machines.remotes.map((remote) => ask(remote, remote.link(patience))));
			const own = { name: fleet.machine, self: true, jobs: await here.call("jobs", request, signal) };
			return { machines: [own, ...others.flat()], warnings };
		},

		async *watch({ allMachines }, signal) {
			if (!allMachines) return yield* here.stream("watch", {}, signal);
			for await (const addresses of machines.feed.read(() => machines.addresses(), signal)) {
				const instances = addresses.map((address) => machines.known(address));
				yield {
					instances: instances.filter((instance) => instance !== undefined),
					removed: addresses.filter((_, at) => !instances[at]),
				};
			}
		},
	} satisfies Partial<Handlers<SupervisorApi>>;
}
