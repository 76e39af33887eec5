// What loading the package costs a Pi that never delegates.
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { requestTokens } from "../test/support/request-tokens.ts";
import { type Benchmark, type Figure, interleave } from "./measure.ts";
import { OTHER_PACKAGE, withOtherPackage } from "./other-package.ts";
import { coldPiMs, EXAMPLE_SUBAGENT, withPi, withPiBench } from "./plain-pi.ts";

export const run: Benchmark = () => withOtherPackage(measure);

const measure = (otherRoot: string): Promise<Figure[]> =>
	withPiBench(async (bench) => {
		const { model } = bench;
		const tokensWith = (args: string[]) =>
			withPi(bench, args, async (pi) => {
				await pi.prompt("hello");
				return requestTokens(await model.nextTurn("hello"));
			});
		const plain = await tokensWith([]);
		const ours = (await tokensWith(["-e", PACKAGE_ROOT])) - plain;
		const example = (await tokensWith(["-e", EXAMPLE_SUBAGENT])) - plain;
		const other = (await tokensWith(["-e", otherRoot])) - plain;

		const ms = await interleave(41, {
			plain: () => coldPiMs(bench),
			ours: () => coldPiMs(bench, ["-e", PACKAGE_ROOT]),
			example: () => coldPiMs(bench, ["-e", EXAMPLE_SUBAGENT]),
			other: () => coldPiMs(bench, ["-e", otherRoot]),
		});
		const added = (withMs: number) => (withMs / ms.plain - 1) * 100;
		return [
			{
				name: "Tokens that the package adds to each request",
				value: ours,
				unit: "",
				atMost: 450,
				basis: `tools and skills, by o200k_base; Pi's example adds ${Math.round(example)}, ${OTHER_PACKAGE} ${Math.round(other)}`,
			},
			{
				name: "Time that the package adds to Pi's start-up",
				value: added(ms.ours),
				unit: "%",
				atMost: 5,
				basis: `${Math.round(ms.ours)} ms against ${Math.round(ms.plain)} ms; Pi's example adds ${added(ms.example).toFixed(1)}%, ${OTHER_PACKAGE} ${added(ms.other).toFixed(1)}%`,
			},
		];
	});
