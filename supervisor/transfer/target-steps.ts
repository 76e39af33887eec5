// The steps of a transfer that run where the copy is made.

import { Entry } from "../../pi/session/read.ts";
import { appenderAt, noteToModel } from "../../pi/session/write.ts";
import { skippedWithoutTrust } from "../../pi/trust.ts";
import type { Arrival, TransferChunk } from "../../protocol/api/transfer.ts";
import { refuseCrowdedJson } from "../../protocol/count-values.ts";
import { FleetError } from "../../protocol/errors.ts";
import { specOf } from "../../protocol/instance-spec.ts";
import { GIB, MAX_SESSION_BYTES } from "../../protocol/limits.ts";
import { parseJson } from "../../protocol/lines.ts";
import { checkGit, holdings, receive } from "../../workspace/index.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import { directoryFromHome } from "../instance/plan-launch.ts";
import type { NewInstancePlan } from "../local/instance-factory.ts";

/** Splits one stream into its pack and its entries, which must be read in that order. */
function splitChunks(chunks: AsyncIterable<TransferChunk>) {
	const items = chunks[Symbol.asyncIterator]();
	let next: IteratorResult<TransferChunk> | undefined;
	async function* pack(): AsyncGenerator<Uint8Array> {
		for (next = await items.next(); !next.done && "pack" in next.value; next = await items.next())
			yield next.value.pack;
	}
	async function* entries(): AsyncGenerator<string> {
		for (next ??= await items.next(); !next.done; next = await items.next())
			if ("entries" in next.value) yield* next.value.entries;
	}
	return { pack, entries };
}

/** Checks each entry as it passes, and ends with a note for the model. */
async function* withNote(entries: AsyncIterable<string>, note: string): AsyncGenerator<string> {
	let leafId: string | undefined;
	let size = 0;
	for await (const json of entries) {
		refuseCrowdedJson(json, "An entry of the conversation");
		const entry = json.includes("\n") ? undefined : Entry.safeParse(parseJson(json)).data;
		if (!entry || entry.type === "session")
			throw new FleetError("bad_transfer", "The conversation arrived with a line that is no session entry.");
		size += json.length;
		if (size > MAX_SESSION_BYTES)
			throw new FleetError("too_large", `The conversation is over the limit of ${MAX_SESSION_BYTES / GIB} GiB.`);
		leafId = entry.id;
		yield json;
	}
	yield appenderAt(leafId)(noteToModel(note));
}

function noteOnNewPlace({ from, place }: Arrival, machine: string, cwd: string): string {
	const files =
		"manifest" in place
			? "The files there are a copy of the old ones, uncommitted changes included and ignored files left out."
			: "No files were copied, so what is there may differ from what you have seen.";
	const where = `from ${from?.cwd} on the machine ${from?.machine} to ${cwd} on the machine ${machine}`;
	return `This conversation was ${from?.moved ? "moved" : "copied"} ${where}. ${files} Use only the new path from now on. Processes that you started did not come along.`;
}

export function targetHandlers({
	fleet,
	factory,
	abilities,
	client,
}: Context): HandlersOf<"preflight" | "holdings" | "arrive" | "settleArrival"> {
	const store = fleet.paths.workspaces;

	async function makePlace({ place, args, from }: Arrival, pack: AsyncIterable<Uint8Array>, signal: AbortSignal) {
		if ("cwd" in place) return { cwd: directoryFromHome(place.cwd), args };
		const workspace = await receive(store, place.manifest, pack, {
			...fleet.transferLimit(signal),
			inherits: place.inherits,
		});
		const skipped = place.trusted ? [] : skippedWithoutTrust(workspace.cwd);
		return {
			cwd: workspace.cwd,
			workspace,
			copy: { notes: place.manifest.notes, keepsPushTarget: Boolean(from?.moved) },
			originMachine: place.originMachine === fleet.machine ? undefined : place.originMachine,
			// Pi trusts by path, so without a flag the copy would get whatever the state directory's parents have.
			args: [...args, place.trusted ? "--approve" : "--no-approve"],
			notes:
				skipped.length > 0
					? [`The copy is not trusted, so Pi skips its ${skipped.join(", ")}. Pass --trust to load them.`]
					: [],
		};
	}

	return {
		async preflight({ model, label, cwd }, signal) {
			fleet.registry.requireFree(label);
			if (cwd !== undefined) directoryFromHome(cwd);
			await Promise.all([abilities.requireModel(model, client.env), cwd === undefined && checkGit(signal)]);
			return {};
		},

		holdings: ({ manifest, sameMachine }) => holdings(store, manifest, { sameMachine }),

		arrive: (arrival, signal, chunks) =>
			factory.create(arrival, client.env, signal, async (): Promise<NewInstancePlan> => {
				const { pack, entries } = splitChunks(chunks);
				const { cwd, ...place } = await makePlace(arrival, pack(), signal);
				const { parent, cost, childCosts, tokens, job, suggestedLabel, from } = arrival;
				const conversation = from && {
					version: from.version,
					parentSession: `${from.machine}:${from.file}`,
					entries: withNote(entries(), noteOnNewPlace(arrival, fleet.machine, cwd)),
				};
				if (from?.moved) fleet.freeLabelOfOldAddress(suggestedLabel);
				return {
					spec: specOf(arrival),
					parent,
					childCosts,
					cost,
					job,
					tokens,
					suggestedLabel,
					...place,
					session: { cwd, ...conversation },
				};
			}),

		async settleArrival({ id }) {
			const instance = await factory.settle(id);
			return instance && fleet.describe(instance);
		},
	};
}
