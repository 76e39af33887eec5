import { portableArgs, withoutTrustFlags } from "../../pi/flags.ts";
import type { Started } from "../../protocol/api/instances.ts";
import type {
	Arrival,
	Departure,
	TransferChunk,
	TransferProgress,
	TransferRequest,
} from "../../protocol/api/transfer.ts";
import { anySignal } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import { describeFeature, requireFeatures } from "../../protocol/features.ts";
import { forClone, refuseToUnconfine, specOf } from "../../protocol/instance-spec.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Site } from "./site.ts";

/** `request.source` is an address on `from`. */
export type Transfer = { request: TransferRequest; from: Site; to: Site; report(progress: TransferProgress): void };

/** Refuses, before anything changes, a target that could not run the instance. */
export async function preflight({ request, from, to, report }: Transfer, signal: AbortSignal): Promise<void> {
	const { source, label, cwd } = request;
	const original = "instance" in source ? await from.endpoint.call("status", source, signal) : undefined;
	refuseToUnconfine(original, request);
	// On one machine the copy runs with its source's environment, which the start checks soon enough.
	if (from.name === to.name) return;
	if (request.move ? original?.backgroundTasks : request.childCosts)
		requireFeatures("background", {}, (feature) => to.endpoint.has(feature), { name: `pi-fleet on ${to.name}` });
	report({ step: `Checking ${to.name}` });
	await to.endpoint.call("preflight", { ...specOf(original ?? {}, request), label, cwd }, signal);
}

/** A job's check is a command of the source's choosing, so like a set-up command it needs someone to vouch for it. */
export const takesJob = ({ request, from, to }: Omit<Transfer, "report">): boolean =>
	Boolean(request.move) && (request.trust || from.isTrusted) && to.endpoint.has("jobs");

/** Decides which of the source's settings reach the target, and writes a note for each that does not. */
function plan({ request, from, to }: Transfer, departure: Departure): { arrival: Arrival; notes: string[] } {
	const { manifest, session, cwd, droppedFlags } = departure;
	const crossing = from.name !== to.name;
	const vouchedFor = request.trust || from.isTrusted || !crossing;
	const originMachine = departure.originMachine ?? from.name;
	// The origin's hooks and filters may run the copy's files, so they go only with files that someone vouches for.
	const inherits = crossing ? (to.name === originMachine && vouchedFor ? "origin" : undefined) : "source";
	const told =
		manifest?.notes.filter(({ kind }) => inherits !== "origin" || !["hooks", "filter", "settings"].includes(kind)) ??
		[];
	const notes = told.map(({ message }) => message);
	if (manifest?.repository?.filters && !to.endpoint.has("guarded-filters"))
		notes.push(
			`pi-fleet on ${to.name} is too old to ${describeFeature("guarded-filters")}. Upgrade it before the instance pushes.`,
		);
	if (droppedFlags.length > 0) notes.push(`These flags of Pi's do not cross machines: ${droppedFlags.join(", ")}.`);
	// A child extension is code from the copy.
	const subagent = departure.subagent && { ...departure.subagent, ...(!vouchedFor && { extensions: [] }) };
	const spec = specOf(request.move ? { ...departure, subagent } : forClone(departure), request);
	const runsSetup = vouchedFor || spec.sandbox;
	if (manifest?.setup && !runsSetup) {
		notes.push(
			`The set-up command \`${oneLine(manifest.setup, 200)}\` comes from a worker, and was not run. Pass --trust to run it.`,
		);
	}
	if (manifest?.allowed && !vouchedFor && to.name !== originMachine)
		notes.push(
			"What the repository allows its sandboxes comes from a worker, and was left out. Pass --trust to keep it.",
		);
	const arrival: Arrival = {
		id: request.id,
		label: request.label,
		suggestedLabel: departure.label,
		parent: departure.parent ?? request.parent,
		...spec,
		childCosts: request.move ? departure.childCosts : request.childCosts,
		totalBudget: request.totalBudget,
		maxTokens: request.maxTokens,
		cost: request.move ? departure.cost : 0,
		job: takesJob({ request, from, to }) ? departure.job : undefined,
		tokens: request.move && departure.tokens,
		args: crossing ? portableArgs(departure.args).args : withoutTrustFlags(departure.args),
		place: manifest
			? {
					manifest: {
						...manifest,
						setup: runsSetup ? manifest.setup : undefined,
						allowed: vouchedFor ? manifest.allowed : undefined,
						line: request.move && manifest.line,
						notes: told,
					},
					originMachine,
					inherits,
					trusted: request.trust || (vouchedFor && departure.trusted),
				}
			: { cwd: request.cwd ?? "" },
		from: session && {
			machine: from.name,
			cwd,
			version: session.version,
			file: session.file,
			moved: Boolean(request.move),
		},
	};
	return { arrival, notes: notes.map((note) => oneLine(note)) };
}

/** Makes a new instance on the target from the source's conversation and files. The source is not disturbed. */
export async function copy(transfer: Transfer, owner: AbortSignal): Promise<Started> {
	const { request, from, to, report } = transfer;
	const over = new AbortController();
	const signal = anySignal([owner, over.signal]);
	const workspace = request.cwd === undefined;
	const { source, include } = request;
	const sameMachine = from.name === to.name;
	const submodules = to.endpoint.has("submodules");
	const leaving = from.endpoint.stream(
		"depart",
		{ source, workspace, include, crossing: !sameMachine, sameMachine, submodules, from: request.from },
		signal,
	);

	async function* chunksToSend({ manifest, session }: Departure): AsyncGenerator<TransferChunk> {
		if (manifest) {
			const holdings = await to.endpoint.call("holdings", { manifest, sameMachine }, signal);
			let bytes = 0;
			for await (const { pack, estimatedBytes } of from.endpoint.stream(
				"pack",
				{ parcel: manifest.parcel, holdings },
				signal,
			)) {
				bytes += pack.length;
				report({ step: "Sending files", bytes, totalBytes: Math.max(bytes, estimatedBytes) });
				yield { pack };
			}
			sentBytes = bytes;
		}
		let bytes = 0;
		for await (const item of leaving) {
			if (!("entries" in item)) continue;
			bytes += item.entries.reduce((sum, json) => sum + json.length, 0);
			report({ step: "Sending the conversation", bytes, totalBytes: Math.max(bytes, session?.bytes ?? 0) });
			yield item;
		}
		report({ step: `${manifest?.setup ? "Setting up and starting" : "Starting"} on ${to.name}` });
	}

	let sentBytes: number | undefined;
	try {
		if (workspace) report({ step: "Reading the files" });
		const first = await leaving.next();
		const departure = !first.done && "departure" in first.value ? first.value.departure : undefined;
		if (!departure || Boolean(departure.manifest) !== workspace) {
			throw new FleetError("bad_transfer", `${from.name} did not describe what was asked for.`);
		}
		const { arrival, notes } = plan(transfer, departure);
		const started = await to.endpoint.upload("arrive", arrival, chunksToSend(departure), signal);
		return { instance: to.stamp(started.instance), notes: [...notes, ...started.notes], sentBytes };
	} finally {
		over.abort();
		await leaving.return(undefined);
	}
}
