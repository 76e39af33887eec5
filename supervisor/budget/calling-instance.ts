// The rules for a request that comes from inside an instance, as from its bash tool.
// They rest on a variable in the client's environment, so they stop an agent's commands and not an agent that hides it.
import { INSTANCE_VARIABLE, SESSION_VARIABLE, TYPED_VARIABLE } from "../../pi/environment.ts";
import type { SupervisorApi } from "../../protocol/api/supervisor-api.ts";
import type { Requester } from "../../protocol/api/tasks.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { InstanceSpec } from "../../protocol/instance-spec.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import { joinTotals, type Limits, limitsIn, totalToChange, UNITS } from "../../protocol/totals.ts";
import type { Context } from "../handlers/context.ts";
import type { Machines } from "../machines/machines.ts";
import type { Sites } from "../transfer/site.ts";
import { requireRoomForChildren } from "./child-limits.ts";

type Guarded = Pick<Handlers<SupervisorApi>, "spawn" | "branch" | "transfer" | "resume">;

/** The instance that the client runs in: one of this machine, or the parent of a subagent that is hosted here. */
export function callingInstance({ fleet, client }: Context): Requester | undefined {
	const id = client.env?.[INSTANCE_VARIABLE] ?? "";
	const record = fleet.registry.get(id)?.record;
	return record ? { id, totals: record.totals } : [...fleet.requesters].find((requester) => requester.id === id);
}

type Inherited = Pick<InstanceSpec, "totals" | "startedBy" | "depth"> & { parent?: string };

/**
 * What a new instance gets from the agent that asks for it: an instance, or else a plain Pi, known by its session.
 * `instanceId` and `sessionId` are for a caller that its environment does not name.
 */
export function inheritedFromCaller(context: Context, instanceId?: string, sessionId?: string): Inherited {
	const { fleet, client } = context;
	const caller = fleet.registry.get(instanceId ?? "")?.record ?? callingInstance(context);
	if (client.env?.[TYPED_VARIABLE]) return caller ? { parent: caller.id, totals: caller.totals } : {};
	if (!caller) {
		const startedBy = sessionId ?? client.env?.[SESSION_VARIABLE];
		return startedBy ? { startedBy, depth: 1 } : {};
	}
	const depth = (fleet.registry.get(caller.id)?.record.depth ?? 0) + 1;
	return { parent: caller.id, startedBy: caller.id, totals: caller.totals, depth };
}

/** Puts what an agent starts under its totals and limits, and keeps an instance from raising the caps that it is under. */
export function withCallerRules(context: Context, machines: Machines, sites: Sites, handlers: Guarded): Guarded {
	const { fleet } = context;

	/** Call `done` once the request has ended. */
	function admit<Request extends Inherited & { id: string }>(request: Request) {
		const inherited = inheritedFromCaller(context);
		requireRoomForChildren(fleet, machines, inherited, [request.id]);
		const child = { id: request.id, startedBy: inherited.startedBy };
		fleet.childrenStarting.add(child);
		return {
			descendant: { ...request, ...inherited, totals: joinTotals(inherited.totals, request.totals) },
			done: () => void fleet.childrenStarting.delete(child),
		};
	}

	async function asDescendant<Request extends Inherited & { id: string }, Result>(
		request: Request,
		start: (descendant: Request) => Result | Promise<Result>,
	): Promise<Result> {
		const { descendant, done } = admit(request);
		try {
			return await start(descendant);
		} finally {
			done();
		}
	}

	/** An instance could otherwise start another to raise its budget for it. */
	function lineOf(id: string): Set<string> {
		const line = new Set([id]);
		for (const member of line) line.add(context.fleet.registry.get(member)?.record.parent ?? id);
		return line;
	}

	async function refuseRaise(address: string, caps: Limits & { budget?: number }, signal: AbortSignal): Promise<void> {
		const caller = callingInstance(context);
		if (!caller || (caps.budget === undefined && limitsIn(caps).length === 0)) return;
		const { site, instance } = await sites.of(address, signal);
		const target = await site.endpoint.call("status", { instance }, signal);
		const refusal = (cap: string, flag: string, amount: number) =>
			new FleetError("budget_reached", `An instance cannot raise the ${cap} that it is under.`, {
				remedy: `Ask the user to run \`pi-fleet resume ${shellWord(oneLine(address))} ${flag} ${amount}\`.`,
			});
		if (caps.budget && caps.budget > (target.budget ?? Number.POSITIVE_INFINITY) && lineOf(caller.id).has(target.id))
			throw refusal("budget", "--budget", caps.budget);
		for (const { unit, limit } of limitsIn(caps)) {
			const total = totalToChange(target.totals, unit);
			if (total && limit > (total.limit ?? 0) && caller.totals?.some(({ id }) => id === total.id))
				throw refusal(UNITS[unit].name, UNITS[unit].flag, limit);
		}
	}

	return {
		spawn: (request, ...rest) => asDescendant(request, (child) => handlers.spawn(child, ...rest)),
		branch: (request, ...rest) => asDescendant(request, (child) => handlers.branch(child, ...rest)),

		async *transfer(request, signal) {
			if (request.move && "instance" in request.source) await refuseRaise(request.source.instance, request, signal);
			if (request.move) return yield* handlers.transfer(request, signal);
			const { descendant, done } = admit(request);
			try {
				yield* handlers.transfer(descendant, signal);
			} finally {
				done();
			}
		},

		async resume(request, signal, input) {
			await refuseRaise(request.instance, request, signal);
			// Which total is meant can change on the way, when one of them is reached.
			const callerTotals = callingInstance(context)?.totals?.map(({ id }) => id);
			return handlers.resume({ ...request, callerTotals }, signal, input);
		},
	};
}
