// The rules for a request that comes from inside an instance, as from its bash tool.
// They rest on a variable in the client's environment, so they stop an agent's commands and not an agent that hides it.
import { INSTANCE_VARIABLE } from "../../pi/environment.ts";
import type { SupervisorApi } from "../../protocol/api/supervisor-api.ts";
import type { Requester } from "../../protocol/api/tasks.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import { joinTotals, type Limits, limitsIn, type TotalRef, totalToChange, UNITS } from "../../protocol/totals.ts";
import type { Context } from "../handlers/context.ts";
import type { Sites } from "../transfer/site.ts";

type Guarded = Pick<Handlers<SupervisorApi>, "spawn" | "branch" | "transfer" | "resume">;

/** The instance that the client runs in: one of this machine, or the parent of a subagent that is hosted here. */
export function callingInstance({ fleet, client }: Context): Requester | undefined {
	const id = client.env?.[INSTANCE_VARIABLE] ?? "";
	const record = fleet.registry.get(id)?.record;
	return record ? { id, totals: record.totals } : [...fleet.requesters].find((requester) => requester.id === id);
}

/** Puts what an instance starts under its totals, and keeps it from raising the caps that it is under. */
export function withCallerRules(context: Context, sites: Sites, handlers: Guarded): Guarded {
	function asDescendant<Request extends { parent?: string; totals?: TotalRef[] }>(request: Request): Request {
		const caller = callingInstance(context);
		return caller ? { ...request, parent: caller.id, totals: joinTotals(caller.totals, request.totals) } : request;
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
		spawn: (request, ...rest) => handlers.spawn(asDescendant(request), ...rest),
		branch: (request, ...rest) => handlers.branch(asDescendant(request), ...rest),

		async *transfer(request, signal) {
			if (request.move && "instance" in request.source) await refuseRaise(request.source.instance, request, signal);
			yield* handlers.transfer(request.move ? request : asDescendant(request), signal);
		},

		async resume(request, signal, input) {
			await refuseRaise(request.instance, request, signal);
			return handlers.resume(request, signal, input);
		},
	};
}
