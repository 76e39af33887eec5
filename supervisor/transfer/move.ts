// A move stops the source, copies it, and then asks the target whether the copy exists. Only that answer lets the
// source run again or gives it up. So whoever dies at whichever step, there is one owner at most and one copy at least.

import type { Started } from "../../protocol/api/instances.ts";
import type { PeerApi } from "../../protocol/api/supervisor-api.ts";
import { WAITING_FOR_TURN } from "../../protocol/api/transfer.ts";
import { FleetError, hasCode, messageOf } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import { REASON } from "../../protocol/instance.ts";
import type { CheckedParamsOf } from "../../protocol/peer/methods.ts";
import { firstLine, oneLine } from "../../protocol/text.ts";
import { hasProcess } from "../../state/transitions.ts";
import { processTable } from "../../system/process-table.ts";
import { backgroundJobs } from "../../system/process-tree.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { stopAtTurnEnd } from "../instance/reach.ts";
import { copy, preflight, type Transfer, takesJob } from "./copy.ts";
import { copyFailures } from "./move-failures.ts";
import type { Site, Sites } from "./site.ts";

const SETTLE_MS = 90_000;

type BeginMove = Omit<CheckedParamsOf<PeerApi["beginMove"]>, "instance">;

function describeJobs({ record, run }: ManagedInstance): string[] {
	const jobs = record.run ? backgroundJobs(record.run.tag, run?.state?.pid) : [];
	return jobs.map(({ pid }) => `\`${oneLine(processTable.commandOf(pid), 80)}\` (pid ${pid})`);
}

/** The steps that run where the instance is. */
export function moveHandlers({ fleet, client }: Context): HandlersOf<"beginMove" | "endMove"> {
	async function stopForMove(
		instance: ManagedInstance,
		{ now, takesJob, wasRunning: wasRunningWhenAsked, ...move }: BeginMove,
		signal: AbortSignal,
	) {
		instance.requireHere();
		const wasRunning = !instance.atRest;
		const { stopRequests } = instance;
		let endedJobs: string[] = [];
		const beforeStop = () => {
			endedJobs = describeJobs(instance);
		};
		if (now) fleet.promptsOf(instance).keepQueued();
		const dropped = await stopAtTurnEnd(instance, REASON.byRequest, { now, leaveJob: takesJob, signal, beforeStop });
		await fleet.afterRemovals(instance, async () => {
			if (instance.removed)
				throw new FleetError("unknown_instance", `${instance.name} was removed, so it was not moved.`);
			instance.requireHere();
			const { reason, detail } = instance.record;
			if (
				instance.stopRequests !== stopRequests ||
				(wasRunningWhenAsked && !wasRunning && reason === REASON.byRequest)
			) {
				throw new FleetError("aborted", `${instance.name} was stopped, so it was not moved.`, {
					remedy: "Move it again to start it there, or start it here with `pi-fleet resume`.",
				});
			}
			const moving = { ...move, before: wasRunning ? undefined : { reason, detail } };
			// If this did not reach the disk, a later supervisor would let the instance run beside its copy.
			fleet.store.saveOrThrow({ ...instance.record, moving });
			instance.update({ moving });
		});
		await instance.stop(REASON.moving, `to ${move.to}`);
		return { ...fleet.describe(instance), endedJobs, dropped: dropped.map((text) => firstLine(text)) };
	}

	return {
		async beginMove({ instance: address, ...move }, signal) {
			const instance = fleet.registry.find(address);
			instance.movesBeginning++;
			const stopping = stopForMove(instance, move, signal);
			if (move.now) instance.abortingMove = Promise.allSettled([stopping]);
			return stopping.finally(() => {
				instance.movesBeginning--;
				instance.releaseJob();
			});
		},

		async endMove({ instance: address, id, movedTo, failure, failuresMoved }) {
			const instance = fleet.registry.find(address);
			const { moving } = instance.record;
			if (moving?.id !== id) return {};
			const job = movedTo ? fleet.promptsOf(instance).jobToMove() : undefined;
			instance.update({
				...(job && { movedPrompts: [job.state, ...job.queue].map(({ commandId }) => commandId), outcome: undefined }),
				moving: undefined,
				movedTo,
				movedToId: movedTo && id,
				...(movedTo
					? { reason: REASON.moved, detail: `to ${movedTo}` }
					: { reason: REASON.byRequest, detail: undefined, ...moving.before }),
			});
			if (failuresMoved) fleet.promptsOf(instance).removeAllFailures();
			if (failure && !movedTo) {
				const failed = { id, task: `move to ${moving.to}`, error: failure, at: new Date().toISOString() };
				fleet.promptsOf(instance).addFailure({ ...failed, kind: "failed", retryable: false });
			}
			fleet.store.flush();
			const restarts = !movedTo && !moving.before;
			if (restarts)
				await instance
					.start(client.env)
					.catch((err) => fleet.log.warn({ err }, "could not restart after a failed move"));
			instance.releaseJob();
			if (!restarts) return {};
			if (failure && !instance.record.detail)
				instance.update({ detail: oneLine(`the move to ${moving.to} failed: ${failure}`, 500) });
			return {};
		},
	};
}

/** Finishes a move, one way or the other. Returns the instance on the target, if it got there. */
export async function settleMove(
	from: Site,
	{ id, moving }: Instance,
	sites: Sites,
	failure?: string,
): Promise<Instance | undefined> {
	if (!moving) return undefined;
	const signal = AbortSignal.timeout(SETTLE_MS);
	const to = await sites.named(moving.to, signal);
	const arrived = await to.endpoint.call("settleArrival", { id: moving.id }, signal);
	// The link that the move began on may be gone.
	const source = await sites.named(from.name, signal);
	const failuresMoved = arrived && (await copyFailures(source, id, to, arrived, signal));
	await source.endpoint.call(
		"endMove",
		{ instance: id, id: moving.id, movedTo: arrived && `${to.name}:${arrived.label}`, failure, failuresMoved },
		signal,
	);
	return arrived && to.stamp(arrived);
}

/** Asking again, after any failure, first finishes the earlier attempt. */
export async function move(transfer: Transfer, address: string, sites: Sites, signal: AbortSignal): Promise<Started> {
	const { from, to, request, report } = transfer;
	let source = await from.endpoint.call("status", { instance: address }, signal);
	if (source.moving) {
		await settleMove(from, source, sites);
		source = await from.endpoint.call("status", { instance: source.id }, signal);
	}
	if (source.movedTo?.startsWith(`${to.name}:`)) {
		const there = await to.endpoint.call("status", { instance: source.movedTo.slice(to.name.length + 1) }, signal);
		if (!there.movedTo) return { instance: to.stamp(there), notes: [] };
	}
	if (from.name === to.name) {
		throw new FleetError("bad_request", `"${oneLine(source.label)}" is already on ${to.name}.`, {
			remedy: "Name another machine with --to.",
		});
	}
	await preflight(transfer, signal);

	report({ step: WAITING_FOR_TURN, code: "waiting_for_turn" });
	if ((source.checking || source.resumeAt) && !request.move?.now && !takesJob(transfer)) {
		const remedy = to.endpoint.has("jobs")
			? "--trust would take it along"
			: `${to.name} is too old to carry on with it`;
		report({ step: `Waiting for its job to end (${remedy})` });
	}
	const attempt = { id: crypto.randomUUID(), to: to.name, by: (await sites.named(undefined, signal)).name };
	const stopped = await from.endpoint.call(
		"beginMove",
		{
			...attempt,
			instance: source.id,
			now: request.move?.now ?? false,
			wasRunning: hasProcess(source.status),
			takesJob: takesJob(transfer),
		},
		signal,
	);
	// From here on it carries on if the client leaves. The client may well be the instance itself.
	const copied = copy(
		{ ...transfer, request: { ...request, id: attempt.id, source: { instance: source.id } } },
		new AbortController().signal,
	);
	const [result] = await Promise.allSettled([copied]);
	const unreported = result.status === "rejected" && signal.aborted ? messageOf(result.reason) : undefined;
	const arrived = await settleMove(from, stopped, sites, unreported).catch((error) => {
		if (result.status === "fulfilled") return result.value.instance;
		if (hasCode(result.reason, "disconnected")) throw result.reason;
		throw error;
	});
	const started = result.status === "rejected" && arrived ? { instance: arrived, notes: [] } : await copied;
	return { ...started, notes: [...started.notes, ...arrivalNotes(started.instance, from, stopped)] };
}

function arrivalNotes(
	{ label, machine, address, origin, id }: Instance,
	from: Site,
	{ endedJobs = [], dropped = [] }: { endedJobs?: string[]; dropped?: string[] },
): string[] {
	const notes = dropped.map((text) => `Dropped from its queue: ${text}`);
	if (endedJobs.length > 0)
		notes.push(
			`What it had left running on ${from.name} was ended, and is not started again: ${endedJobs.join(", ")}.`,
		);
	if (origin?.startsWith(`${machine}:`)) {
		const name = address.replace(id, () => (/^[\w.-]+$/.test(label) ? label : id));
		notes.push(
			`It still works in a copy. \`pi-fleet pull ${name}\` brings its work into ${origin.slice(machine.length + 1)}.`,
		);
	}
	return notes.map((note) => oneLine(note, 1000));
}
