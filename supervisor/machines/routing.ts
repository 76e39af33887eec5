// Sends a request to the machine that its address names. The other machine answers it as it would a local one.
import type { Started } from "../../protocol/api/instances.ts";
import type { PeerApi } from "../../protocol/api/supervisor-api.ts";
import { withTimeout } from "../../protocol/condition.ts";
import { hasCode } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import type {
	CallName,
	Handlers,
	InputOf,
	ItemOf,
	ParamsOf,
	ResultOf,
	StreamName,
} from "../../protocol/peer/methods.ts";
import { explainMoved, stopThroughMove, throughMoves } from "../handlers/moved.ts";
import type { Site, Sites } from "../transfer/site.ts";
import type { Machines } from "./machines.ts";
import type { RemoteMachine } from "./remote-machine.ts";

type Addressed<Name extends keyof PeerApi> = ParamsOf<PeerApi[Name]> & { instance: string };

/** A silent machine's `status` comes from memory after this long. */
const STATUS_MS = 3_000;

const stampInstance = (instance: Instance, remote: RemoteMachine) => remote.stamp(instance);
const stampInside = <T extends Pick<Started, "instance">>(result: T, remote: RemoteMachine) => ({
	...result,
	instance: remote.stamp(result.instance),
});

function lastKnown(remote: RemoteMachine, address: string): Instance | undefined {
	const all = remote.all(true);
	const [match, another] = all.filter(({ id }) => id.startsWith(address));
	return all.find(({ label }) => label === address) ?? (another ? undefined : match);
}

export function routedHandlers(machines: Machines, sites: Sites & { here: Site }) {
	const here = sites.here.endpoint;

	function call<Name extends CallName<PeerApi>>(
		name: Name,
		stamp = (result: ResultOf<PeerApi[Name]>, _remote: RemoteMachine) => result,
	) {
		return async (params: Addressed<Name>, signal: AbortSignal) => {
			const { remote, instance } = machines.locate(params.instance);
			try {
				if (!remote) return await here.call(name, { ...params, instance }, signal);
				return stamp(await (await remote.link(signal)).call(name, { ...params, instance }, signal), remote);
			} catch (error) {
				throw await explainMoved(error, params.instance, sites, signal);
			}
		};
	}

	function stream<Name extends StreamName<PeerApi>>(name: Name) {
		return async function* (
			params: Addressed<Name>,
			signal: AbortSignal,
			input?: AsyncIterable<InputOf<PeerApi[Name]>>,
		): AsyncGenerator<ItemOf<PeerApi[Name]>> {
			const { remote, instance } = machines.locate(params.instance);
			try {
				yield* (remote ? await remote.link(signal) : here).stream(name, { ...params, instance }, signal, input);
			} catch (error) {
				throw await explainMoved(error, params.instance, sites, signal);
			}
		};
	}

	return {
		branch: call("branch", stampInside),
		resume: call("resume", stampInside),
		wait: (params, signal) =>
			throughMoves(params.instance, sites, signal, (instance) =>
				call("wait", stampInside)({ ...params, instance }, signal),
			),
		stop: ({ instance }, signal) => stopThroughMove(instance, sites, signal),
		markRead: call("markRead"),
		retry: call("retry"),
		places: call("places"),
		submit: call("submit"),
		outcome: (params, signal) =>
			throughMoves(params.instance, sites, signal, (instance) => call("outcome")({ ...params, instance }, signal)),
		abort: call("abort"),
		answer: call("answer"),
		rpc: call("rpc"),
		post: call("post"),
		events: stream("events"),
		history: stream("history"),
		findInside: call("findInside", stampInstance),
		exec: stream("exec"),
		shell: stream("shell"),
		getFiles: stream("getFiles"),
		putFiles: stream("putFiles"),
		connectPort: stream("connectPort"),

		async status(params, signal) {
			const { remote, instance } = machines.locate(params.instance);
			const known = remote && lastKnown(remote, instance);
			if (!known) return call("status", stampInstance)(params, signal);
			const patience = withTimeout(signal, STATUS_MS);
			return call("status", stampInstance)(params, patience).catch((error) => {
				if (patience.aborted || hasCode(error, "unreachable", "disconnected")) return known;
				throw error;
			});
		},

		async *track(params, signal) {
			const { remote, instance } = machines.locate(params.instance);
			try {
				for await (const now of stream("track")(params, signal)) yield remote?.stamp(now) ?? now;
			} catch (error) {
				const known = remote && hasCode(error, "unreachable", "disconnected") && lastKnown(remote, instance);
				if (known) yield known;
				throw error;
			}
		},
	} satisfies Partial<Handlers<PeerApi>>;
}
