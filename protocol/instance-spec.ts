import * as z from "zod";
import { joinTotals, TotalRef } from "./totals.ts";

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
});
export type InstanceSpec = z.infer<typeof InstanceSpec>;

export const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;

const OPTIONS = Object.keys(InstanceSpec.shape) as (keyof InstanceSpec)[];
const IN_FIRST_RELEASE = ["model", "thinking", "budget"];

/** The feature that a peer needs for each option that came later. */
export const OPTION_FEATURES = Object.fromEntries(
	OPTIONS.filter((name) => !IN_FIRST_RELEASE.includes(name)).map((name) => [name, `option:${name}` as const]),
);

/** Pi reads `model:high` as a thinking level, but lets an inherited `--thinking` override it. */
const levelIn = (model: string | undefined) => THINKING_LEVELS.find((level) => model?.endsWith(`:${level}`));

/** Picks the options out of requests and records. For each option, the last source that sets it wins, but totals add up. */
export function specOf(...sources: InstanceSpec[]): InstanceSpec {
	const explicit = sources.map((source) => ({ ...source, thinking: source.thinking ?? levelIn(source.model) }));
	const entries = OPTIONS.map((name) => [name, explicit.findLast((source) => source[name] !== undefined)?.[name]]);
	return { ...Object.fromEntries(entries), totals: joinTotals(...sources.map(({ totals }) => totals)) };
}
