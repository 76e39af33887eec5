// Everything that the page may ask for. Each is a schema and a call of the SDK.
import { renderSVG } from "uqr";
import * as z from "zod";
import { type FleetClient, FleetError, type Progress } from "../../client/index.ts";
import { checked } from "../../protocol/errors.ts";
import { Answer, SafeId } from "../../protocol/instance.ts";
import { earlierPage } from "./conversation.ts";
import { type Devices, Subscription } from "./devices.ts";
import { NewTask, RolesRequest, recentCheckouts, startTask } from "./new-task.ts";
import { readChanges } from "./patch.ts";
import type { Push } from "./push.ts";
import { rowOf } from "./rows.ts";

export type Services = { fleet: FleetClient; devices: Devices; push: Push; origin: string };
type Context = Services & { device: string; onProgress(progress: Progress): void };

/** `run` checks its parameters before it returns, so a bad request starts nothing. */
function action<Schema extends z.ZodType, Result>(
	schema: Schema,
	run: (params: z.output<Schema>, context: Context) => Result | Promise<Result>,
) {
	return (params: z.input<Schema>, context: Context): Result | Promise<Result> =>
		run(checked(schema, params, "request"), context);
}

const nothing = z.object({});
const Target = z.object({ instance: z.string() });
const optionalText = z.string().optional();
const flag = z.boolean().optional();
const amount = z.number().positive().optional();
const Copy = Target.extend({ label: optionalText, to: optionalText, worktree: flag });
const Image = z.object({ data: z.string(), mimeType: z.string() });

/** A message that arrived live has no entry id yet. Its entry is the first with that text from the time it was sent. */
async function findEntry(fleet: FleetClient, instance: string, text: string, sentAtMs: number): Promise<string> {
	const places = await fleet.places(instance);
	const place = places.find(({ at = "", text: start }) => Date.parse(at) >= sentAtMs && text.startsWith(start));
	if (place) return place.entryId;
	throw new FleetError("unknown_entry", "That message is not in the conversation any more.", {
		remedy: "Reload the page.",
	});
}

export const ACTIONS = {
	send: action(
		Target.extend({ commandId: SafeId, text: z.string(), steer: flag, images: z.array(Image).optional() }),
		({ instance, text, ...options }, { fleet }) => fleet.submit(instance, text, options),
	),
	answer: action(z.object({ id: z.string().min(1), answer: Answer }), ({ id, answer }, { fleet }) =>
		fleet.answer(id, answer),
	),
	abort: action(Target, ({ instance }, { fleet }) => fleet.abort(instance)),
	retry: action(Target.extend({ id: z.string() }), ({ instance, id }, { fleet }) => fleet.retry(instance, { id })),
	markRead: action(Target.extend({ at: optionalText }), ({ instance, at }, { fleet }) =>
		fleet.markRead(instance, { at }),
	),
	earlier: action(Target.extend({ before: z.string() }), ({ instance, before }, { fleet }) =>
		earlierPage(fleet, instance, before),
	),
	setModel: action(Target.extend({ model: z.string() }), async ({ instance, model }, { fleet }) => {
		const [provider, ...id] = model.split("/");
		const { success, error = "" } = await fleet.rpc(instance, { type: "set_model", provider, modelId: id.join("/") });
		if (!success) throw new FleetError("model_unavailable", error);
	}),

	stop: action(Target, ({ instance }, { fleet }) => fleet.stop(instance)),
	resume: action(
		Target.extend({ addBudget: amount, addTotalBudget: amount, addMaxTokens: amount }),
		({ instance, ...options }, { fleet }) => fleet.resume(instance, options),
	),
	remove: action(Target, ({ instance }, { fleet }) => fleet.remove(instance)),
	clone: action(Copy, ({ instance, ...options }, { fleet, onProgress }) =>
		fleet.clone(instance, { ...options, onProgress }),
	),
	fork: action(
		Copy.extend({ entryId: optionalText, text: z.string(), sentAtMs: z.number() }),
		async ({ instance, entryId, text, sentAtMs, ...options }, { fleet, onProgress }) =>
			fleet.fork(instance, entryId ?? (await findEntry(fleet, instance, text, sentAtMs)), { ...options, onProgress }),
	),
	move: action(Target.extend({ to: z.string(), now: flag }), ({ instance, to, now }, { fleet, onProgress }) =>
		fleet.move(instance, to, { now, onProgress }),
	),

	changes: action(Target, ({ instance }, { fleet }) => readChanges(fleet, instance)),
	check: action(Target.extend({ command: optionalText }), ({ instance, command }, { fleet }) =>
		fleet.runCheck(instance, { command }),
	),
	pull: action(Target.extend({ branch: optionalText }), ({ instance, branch }, { fleet }) =>
		fleet.pull(instance, { branch }),
	),
	land: action(
		Target.extend({ message: optionalText, check: optionalText, trust: flag, fix: flag }),
		async ({ instance, ...options }, { fleet, onProgress }) => {
			const [landing] = await fleet.land(instance, { ...options, onProgress });
			if (landing?.status === "failed") throw FleetError.fromFailure(landing.error);
			return landing;
		},
	),
	compare: action(z.object({ name: z.string(), judge: flag }), async ({ name, judge }, { fleet }) => {
		const { candidates, warnings } = await fleet.compare(name, { judge });
		return { warnings, candidates: candidates.map(({ instance, ...rest }) => ({ ...rest, row: rowOf(instance) })) };
	}),
	keep: action(
		Target.extend({ land: flag, message: optionalText, trust: flag }),
		({ instance, ...options }, { fleet, onProgress }) => fleet.keep(instance, { ...options, onProgress }),
	),

	machines: action(nothing, async (_, { fleet }) => (await fleet.machines()).machines),
	checkouts: action(nothing, async (_, { fleet }) => {
		const [{ instances }, { machines }] = await Promise.all([fleet.list({ allMachines: true }), fleet.machines()]);
		return recentCheckouts(instances, machines.find(({ self }) => self)?.name);
	}),
	roles: action(RolesRequest, ({ checkout }, { fleet }) => fleet.roles({ cwd: checkout })),
	start: action(NewTask, (task, { fleet, onProgress }) => startTask(fleet, task, onProgress)),

	devices: action(nothing, (_, { devices, device }) =>
		devices.list().map((one) => ({ ...one, isThis: one.id === device })),
	),
	revoke: action(z.object({ id: z.string() }), ({ id }, { devices }) => devices.revoke(id)),
	newLink: action(nothing, (_, { devices, origin }) => {
		const { url } = devices.newLink(origin);
		return { url, qr: `data:image/svg+xml,${encodeURIComponent(renderSVG(url, { border: 3 }))}` };
	}),
	pushKey: action(nothing, (_, { push }) => push.publicKey),
	subscribe: action(z.object({ subscription: Subscription.optional() }), ({ subscription }, { devices, device }) =>
		devices.subscribe(device, subscription),
	),
	testPush: action(nothing, (_, { push, device }) => push.test(device)),
};
export type Actions = typeof ACTIONS;
