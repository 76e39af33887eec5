// The steps of a transfer that run where the copy is made.

import type { Arrival, TransferChunk } from "../../protocol/api/transfer.ts";
import { specOf } from "../../protocol/instance-spec.ts";
import { checkGit, holdings, receive } from "../../workspace/index.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import { directoryFromHome } from "../instance/plan-launch.ts";
import { requireSandboxHere } from "../instance/plan-sandbox.ts";
import type { NewInstancePlan } from "../local/new-instance-plan.ts";
import { placeInCopy } from "../local/place-in-copy.ts";
import { noteOnNewPlace, withNote } from "./arriving-entries.ts";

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
		return {
			cwd: workspace.cwd,
			originMachine: place.originMachine === fleet.machine ? undefined : place.originMachine,
			...placeInCopy({ ...place, workspace, args, moved: from?.moved }),
		};
	}

	return {
		async preflight({ model, label, cwd, sandbox }, signal) {
			if (sandbox ?? fleet.config.sandbox) await requireSandboxHere(client.env);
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
					entries: withNote(
						entries(),
						noteOnNewPlace(from, { machine: fleet.machine, cwd }, "manifest" in arrival.place),
					),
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
