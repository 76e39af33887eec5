// What loading the package costs a Pi that never delegates.
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { type Benchmark, interleave } from "./measure.ts";
import { coldPiMs, EXAMPLE_SUBAGENT, withPi, withPiBench } from "./plain-pi.ts";

/** Pi's own estimate, since each provider has its own tokenizer. */
const CHARACTERS_PER_TOKEN = 4;

export const run: Benchmark = () =>
	withPiBench(async (bench) => {
		const { model } = bench;
		const requestTokens = (args: string[]) =>
			withPi(bench, args, async (pi) => {
				await pi.prompt("hello");
				const turn = await model.nextTurn("hello");
				return (turn.system.length + JSON.stringify(JSON.parse(turn.body).tools).length) / CHARACTERS_PER_TOKEN;
			});
		const plain = await requestTokens([]);
		const ours = (await requestTokens(["-e", PACKAGE_ROOT])) - plain;
		const example = (await requestTokens(["-e", EXAMPLE_SUBAGENT])) - plain;

		const ms = await interleave(41, {
			plain: () => coldPiMs(bench),
			ours: () => coldPiMs(bench, ["-e", PACKAGE_ROOT]),
		});
		return [
			{
				name: "Tokens that the package adds to each request",
				value: ours,
				unit: "",
				atMost: 600,
				basis: `tools and skill, at ${CHARACTERS_PER_TOKEN} characters a token; Pi's example adds ${Math.round(example)}`,
			},
			{
				name: "Time that the package adds to Pi's start-up",
				value: (ms.ours / ms.plain - 1) * 100,
				unit: "%",
				atMost: 10,
				basis: `${Math.round(ms.ours)} ms against ${Math.round(ms.plain)} ms`,
			},
		];
	});
