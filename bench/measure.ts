/** One line of the report. `value` meets its target when it is at most `atMost`. */
export type Figure = {
	name: string;
	value: number;
	unit: "x" | "kB" | "MB" | "%" | "s" | "";
	atMost: number;
	basis: string;
};
export type Benchmark = () => Promise<Figure[]>;

export function median(samples: readonly number[]): number {
	const sorted = samples.toSorted((a, b) => a - b);
	return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2;
}

export async function timeMs(work: () => unknown): Promise<number> {
	const start = performance.now();
	await work();
	return performance.now() - start;
}

/**
 * Runs the samplers in turn, so that each meets the same load, and returns their medians. The first round is dropped.
 */
export async function interleave<Name extends string>(
	rounds: number,
	samplers: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number>> {
	const series = Object.entries<() => Promise<number>>(samplers).map(([name, sample]) => ({
		name,
		sample,
		samples: [] as number[],
	}));
	for (let round = 0; round <= rounds; round++) {
		for (const { sample, samples } of series) samples.push(await sample());
	}
	return Object.fromEntries(series.map(({ name, samples }) => [name, median(samples.slice(1))])) as Record<
		Name,
		number
	>;
}

export function ratio(name: string, ours: number, baseline: number, atMost: number, unit = "ms"): Figure {
	const basis = `${Number(ours.toPrecision(3))} ${unit} against ${Number(baseline.toPrecision(3))} ${unit}`;
	return { name, value: ours / baseline, unit: "x", atMost, basis };
}
