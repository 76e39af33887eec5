// Puts the handlers together into the two APIs that a supervisor serves.

import { PEER_API, type PeerApi, type SupervisorApi } from "../protocol/api/supervisor-api.ts";
import { FleetError } from "../protocol/errors.ts";
import { direct, type Endpoint } from "../protocol/peer/direct.ts";
import type { Handlers } from "../protocol/peer/methods.ts";
import { oneLine } from "../protocol/text.ts";
import { backgroundHandlers } from "./background/handlers.ts";
import type { Keeper } from "./background/keeper.ts";
import { relayHandlers } from "./background/relay.ts";
import { withCallerRules } from "./budget/calling-instance.ts";
import { ledgerHandlers } from "./budget/exchange.ts";
import { gc } from "./gc/gc.ts";
import { gcSteps } from "./gc/steps.ts";
import type { Context } from "./handlers/context.ts";
import { lifecycleHandlers } from "./handlers/lifecycle.ts";
import { observeHandlers } from "./handlers/observe.ts";
import { openInTerminalHandlers } from "./handlers/open-in-terminal.ts";
import { removeHandlers } from "./handlers/remove.ts";
import { reportHandlers } from "./handlers/report.ts";
import { talkHandlers } from "./handlers/talk.ts";
import { insideHandlers } from "./inside/handlers.ts";
import type { CallOffs } from "./land/call-offs.ts";
import { landHandlers } from "./land/handlers.ts";
import type { PlannedLandings } from "./land/planned-landings.ts";
import { landStepHandlers } from "./land/steps.ts";
import { machineHandlers } from "./machines/handlers.ts";
import type { Machines } from "./machines/machines.ts";
import { membershipHandlers, membershipSteps } from "./machines/membership.ts";
import { placementHandlers } from "./machines/placement.ts";
import type { RemoteMachine } from "./machines/remote-machine.ts";
import { routedHandlers } from "./machines/routing.ts";
import { upgradeHandlers, upgradeSteps } from "./machines/upgrade.ts";
import { checkWork } from "./pull/check-work.ts";
import { remove } from "./pull/prove-removal.ts";
import { diff } from "./pull/pull.ts";
import { pullHandlers } from "./pull/steps.ts";
import { delegateHandlers } from "./tasks/delegate.ts";
import { hostHandlers } from "./tasks/host.ts";
import type { Coordinator } from "./transfer/coordinator.ts";
import { moveHandlers } from "./transfer/move.ts";
import { failureHandlers } from "./transfer/move-failures.ts";
import type { Site, Sites } from "./transfer/site.ts";
import { sourceHandlers } from "./transfer/source-steps.ts";
import { targetHandlers } from "./transfer/target-steps.ts";

export type ApiContext = Context & {
	coordinator: Coordinator;
	landings: PlannedLandings;
	callOffs: CallOffs;
	keeper: Keeper;
	machines: Machines;
	restart(): void;
};

const SHORTEST_PREFIX_TO_REMOVE = 4;

/** A mistyped label of a few letters can be the start of another instance's id, and removal cannot be undone. */
async function refuseShortPrefix(address: string, sites: Sites, signal: AbortSignal): Promise<void> {
	const { site, instance } = await sites.of(address, signal);
	if (instance.length >= SHORTEST_PREFIX_TO_REMOVE) return;
	const { id, label } = await site.endpoint.call("status", { instance }, signal);
	if (instance === label || instance === id) return;
	throw new FleetError(
		"ambiguous_instance",
		`No instance is labelled "${instance}", though the id of "${oneLine(label)}" starts with it.`,
		{
			remedy: `To remove an instance, give its label or at least ${SHORTEST_PREFIX_TO_REMOVE} characters of its id.`,
		},
	);
}

function thisSite({ fleet }: Context, endpoint: Endpoint<PeerApi>): Site {
	return {
		get name() {
			return fleet.machine;
		},
		isHere: true,
		isTrusted: true,
		endpoint,
		stamp: (instance) => instance,
	};
}

/** What this machine does itself, whoever asks. */
export function peerHandlers(context: ApiContext): Handlers<PeerApi> {
	async function named(name: string | undefined): Promise<Site> {
		if (name === undefined || name === here.name) return here;
		throw new FleetError("not_operator", `${here.name} passes no request on to another machine.`);
	}
	const { fleet } = context;
	const pullSteps = pullHandlers(context);
	const handlers: Handlers<PeerApi> = {
		...context.coordinator.handlers({ named, of: async (instance) => ({ site: here, instance }) }),
		...lifecycleHandlers(context),
		...removeHandlers(context),
		...talkHandlers(context),
		...observeHandlers(context),
		...insideHandlers(context),
		...reportHandlers(context),
		...gcSteps(context),
		...sourceHandlers(context),
		...targetHandlers(context),
		...pullSteps,
		async markPulled(request, signal, input) {
			const result = await pullSteps.markPulled(request, signal, input);
			await fleet.summaries.measureWork(fleet.registry.find(request.instance));
			return result;
		},
		async checkWork({ instance: address }, signal) {
			const instance = fleet.registry.find(address);
			await fleet.summaries.bringUpToDate(instance, signal);
			return fleet.describe(instance);
		},
		...moveHandlers(context),
		...failureHandlers(context),
		...landStepHandlers(context),
		...hostHandlers(context),
		...relayHandlers(context),
		...ledgerHandlers(context),
		...membershipSteps(context, context.machines),
		...upgradeSteps(context.restart),
		abilities: (_, signal) => context.abilities.abilities(context.client.env, signal),
		room: () => context.fleet.room,
	};
	const here = thisSite(context, direct(PEER_API, handlers));
	return handlers;
}

export function fleetSites(context: ApiContext, machines: Machines): Sites & { here: Site } {
	const here = thisSite(context, direct(PEER_API, peerHandlers(context)));
	async function siteOf(remote: RemoteMachine | undefined, signal: AbortSignal): Promise<Site> {
		if (!remote) return here;
		const { name } = remote;
		return {
			name,
			isHere: false,
			isTrusted: machines.isOperator(name),
			endpoint: await remote.link(signal),
			stamp: (instance) => remote.stamp(instance),
		};
	}
	return {
		here,
		named: async (name, signal) => siteOf(machines.named(name), signal),
		async of(address, signal) {
			const { remote, instance } = machines.locate(address);
			return { site: await siteOf(remote, signal), instance };
		},
	};
}

/** What a local client may ask, of this machine and through it. */
export function clientHandlers(context: ApiContext, machines: Machines): Omit<Handlers<SupervisorApi>, "shutdown"> {
	const sites = fleetSites(context, machines);
	const here = sites.here.endpoint;
	const routed = routedHandlers(machines, sites);
	const everyone = () => machines.addresses().flatMap((address) => machines.known(address) ?? []);
	const handlers: Omit<Handlers<SupervisorApi>, "shutdown"> = {
		...routed,
		async abort(request, signal) {
			const abort = () => routed.abort(request, signal);
			const { result, landing } = await context.callOffs.around(request.instance, sites, signal, abort);
			return { ...result, wasBusy: result.wasBusy || landing === "called_off" };
		},
		...machineHandlers(context, machines, here),
		...membershipHandlers(context, machines),
		...upgradeHandlers(machines),
		...context.coordinator.handlers(sites),
		diff: ({ instance }, signal) => diff(instance, sites, signal),
		checkWork: ({ instance }, signal) => checkWork(instance, sites, signal),
		async remove(request, signal) {
			await refuseShortPrefix(request.instance, sites, signal);
			const removal = () => remove(request, everyone, sites, signal);
			if (!request.force) return removal();
			const { result, landing } = await context.callOffs.around(request.instance, sites, signal, removal);
			const note = landing === "landed" ? "Its work had just landed." : "Its landing was called off.";
			return landing ? { ...result, notes: [...result.notes, note] } : result;
		},
		gc: (request, signal) => gc(request, { machines, sites, everyone }, signal),
		...delegateHandlers(context, sites),
		...backgroundHandlers(context, machines),
		...placementHandlers(context, machines, sites),
		...landHandlers(context, sites),
		...openInTerminalHandlers(context, machines),
		spawn: (request, signal) => here.call("spawn", request, signal),
		introduce({ env }) {
			context.client.env = env;
			return {};
		},
	};
	return { ...handlers, ...withCallerRules(context, machines, sites, handlers) };
}
