// The form that starts work: what it offers, and what it does.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import * as z from "zod";
import { type FleetClient, FleetError, type Instance, type Progress } from "../../client/index.ts";
import { oneLine } from "../../protocol/text.ts";

const CHECKOUTS_OFFERED = 12;
const LABEL_WORDS = 4;

const Checkout = z
	.string()
	.transform((path) => (/^~(\/|$)/.test(path) ? join(homedir(), path.slice(1)) : path))
	.refine(isAbsolute, "must be a full path, or start with ~/");

export const RolesRequest = z.object({ checkout: Checkout });

export const NewTask = z.object({
	text: z.string().regex(/\S/, "is empty"),
	checkout: Checkout,
	label: z.string().optional(),
	machine: z.string().optional(),
	model: z.string().optional(),
	role: z.string().optional(),
	/** `true` is the repository's own. */
	check: z.union([z.literal(true), z.string()]).optional(),
	budget: z.number().positive().optional(),
	tries: z.int().positive(),
	sandbox: z.boolean().optional(),
	inPlace: z.boolean().optional(),
});

/** The folders of the machine `here` that instances have worked in or been copied from, latest first. */
export function recentCheckouts(instances: Instance[], here: string | undefined): string[] {
	const places = instances
		.toSorted((a, b) => b.createdAt.localeCompare(a.createdAt))
		.map(({ origin, machine, cwd }) => origin ?? `${machine}:${cwd}`)
		.flatMap((place) => (place.startsWith(`${here}:`) ? place.slice(`${here}:`.length) : []));
	const started = existsSync(".git") ? [process.cwd()] : [];
	return [...new Set([...places, ...started])].filter(existsSync).slice(0, CHECKOUTS_OFFERED);
}

function labelFor(text: string, instances: Instance[]): string {
	const words = text.toLowerCase().match(/[\p{L}\p{N}]{1,24}/gu) ?? ["task"];
	const stem =
		words
			.filter((word) => !["a", "an", "the"].includes(word))
			.slice(0, LABEL_WORDS)
			.join("-") || "task";
	const taken = new Set(instances.flatMap(({ label, candidateOf }) => [label, candidateOf]));
	let label = stem;
	for (let count = 2; taken.has(label) || taken.has(`${label}-1`); count++) label = `${stem}-v${count}`;
	return label;
}

/** Returns the new instance's address, or the name of the try. If it fails, no instance is left. */
export async function startTask(
	fleet: FleetClient,
	task: z.infer<typeof NewTask>,
	onProgress: (progress: Progress) => void,
): Promise<{ address?: string; tryName?: string; checkout: string; notes: string[] }> {
	const { text, checkout: cwd, machine, model, role: agent, check, budget, tries, sandbox } = task;
	if (!existsSync(cwd))
		throw new FleetError("cwd_missing", `There is no folder ${oneLine(cwd)}.`, {
			remedy: "Name a checkout on the computer that serves this page.",
		});
	const label = task.label ?? labelFor(text, (await fleet.list({ allMachines: true })).instances);
	const shared = { label, cwd, agent, budget, sandbox, onProgress };
	const checkOptions = check === undefined ? undefined : check === true ? { check } : { until: check };
	if (tries > 1) {
		const where = { models: model ? [model] : [], machines: machine ? [machine] : [] };
		const started = await fleet.try(text, { ...shared, ...checkOptions, ...where, count: tries });
		return { tryName: label, checkout: cwd, notes: [...new Set(started.flatMap(({ notes }) => notes))] };
	}
	const worktree = machine !== undefined || !task.inPlace;
	const { address, notes, roleCheck } = await fleet.spawn({ ...shared, model, on: machine, worktree });
	try {
		await fleet.submit(address, text, checkOptions ?? roleCheck);
	} catch (error) {
		// Without `force`, an instance that did get the prompt stays.
		await fleet.remove(address).catch(() => {});
		throw error;
	}
	return { address, checkout: cwd, notes };
}
