import * as z from "zod";
import { FleetError } from "./errors.ts";
import { joinTotals, TotalRef } from "./totals.ts";

/** What makes an instance a background subagent. */
export const SubagentSpec = z.object({
	agent: z.string(),
	/** The output contract, as JSON text. */
	contract: z.string().optional(),
	/** The project's child extensions, relative to the working directory. */
	extensions: z.array(z.string()),
});

/** The dollars that each of an instance's background subagents has spent, by the id of its task. */
export const ChildCosts = z.record(z.uuid(), z.number().nonnegative());
export const childCostOf = ({ childCosts = {} }: { childCosts?: Record<string, number> }): number =>
	Number(
		Object.values(childCosts)
			.reduce((sum, cost) => sum + cost, 0)
			.toFixed(9),
	);

/**
 * The options that an instance keeps for life. A field added here is taken by spawn, clone, fork and move, on any
 * machine, and by the SDK. It is stored, inherited by copies, shown to clients and given to the agent at each start.
 * A peer that does not know it is refused. The field needs only its flag and the code that uses it.
 */
export const InstanceSpec = z.object({
	model: z.string().optional(),
	thinking: z.string().optional(),
	/** In US dollars. */
	budget: z.number().optional(),
	/** The name of the `try` that started it. A clone does not inherit this, or `keep` would remove the clone. */
	candidateOf: z.string().optional(),
	/** The totals that it is under. A new instance joins those of another by naming them. */
	totals: z.array(TotalRef).optional(),
	/** Waits out a rate limit or an outage of the provider, and then carries on. */
	waitForQuota: z.boolean().optional(),
	/** Finishes a job on this model instead of waiting. */
	fallbackModel: z.string().min(1).optional(),
	/** Confines Pi and all that it starts to a copy of the files. Left out, the machine's setting decides. */
	sandbox: z.boolean().optional(),
	/** Set for a background subagent. Its parent prompts it and removes it. */
	subagent: SubagentSpec.optional(),
	/** The id of the instance that started it, or of the session of a plain Pi that did. */
	startedBy: z.string().optional(),
	/** How many agents lie between it and a person. */
	depth: z.int().nonnegative().optional(),
});
export type InstanceSpec = z.infer<typeof InstanceSpec>;

export const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;

const OPTIONS = Object.keys(InstanceSpec.shape) as (keyof InstanceSpec)[];
/** Those of the first release, and those that a request gains unasked and that an older peer may drop. */
const NEEDS_NO_FEATURE = ["model", "thinking", "budget", "startedBy", "depth"];

/** The feature that a peer needs for each option that came later. */
export const OPTION_FEATURES = Object.fromEntries(
	OPTIONS.filter((name) => !NEEDS_NO_FEATURE.includes(name)).map((name) => [name, `option:${name}` as const]),
);

/** A clone is not one of its source's set, or whoever removes that set would remove the clone. */
export const forClone = (source: InstanceSpec): InstanceSpec => ({
	...source,
	candidateOf: undefined,
	subagent: undefined,
	startedBy: undefined,
	// An exception to the machine's setting was made for the source alone.
	sandbox: source.sandbox || undefined,
});

/** Its files and its conversation are an untrusted agent's work, so every copy of a sandboxed instance is sandboxed. */
export function refuseToUnconfine(source: InstanceSpec | undefined, request: InstanceSpec): void {
	if (source?.sandbox && request.sandbox === false)
		throw new FleetError("sandboxed", "A sandboxed instance stays sandboxed, and so do its copies.", {
			remedy: "Review its work with `pi-fleet diff`, pull it, and start a new instance there.",
		});
}

/** Pi reads `model:high` as a thinking level, but lets an inherited `--thinking` override it. */
const levelIn = (model: string | undefined) => THINKING_LEVELS.find((level) => model?.endsWith(`:${level}`));

/** Picks the options out of requests and records. For each option, the last source that sets it wins, but totals add up. */
export function specOf(...sources: InstanceSpec[]): InstanceSpec {
	const explicit = sources.map((source) => ({ ...source, thinking: source.thinking ?? levelIn(source.model) }));
	const entries = OPTIONS.map((name) => [name, explicit.findLast((source) => source[name] !== undefined)?.[name]]);
	return { ...Object.fromEntries(entries), totals: joinTotals(...sources.map(({ totals }) => totals)) };
}
