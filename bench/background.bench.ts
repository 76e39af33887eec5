// How long a background call makes its parent and its child wait, as multiples of a cold Pi's start.
// Every sample is a plain Pi's first call, on the default settings, to a supervisor that is running.
import { setTimeout as sleep } from "node:timers/promises";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { withFleets } from "./fleet.ts";
import { type Benchmark, median, ratio } from "./measure.ts";
import { coldPiMs, withPi } from "./plain-pi.ts";

const ROUNDS = 7;
const STREAM_MS = 1000;
const STREAM_PIECES = 20;
/** Time for the supervisor to remove the last child and to load its next spare. */
const REST_MS = 2500;
const CALL = JSON.stringify({
	background: true,
	agent: "general",
	task: "Review the change, and say what is wrong with it.",
});

export const run: Benchmark = () =>
	withFleets(async ({ model, machine }) => {
		const { scratch, client } = machine();
		await client.list();
		let at = { callEnd: 0, returned: 0, childRequest: 0 };
		model.script = async (turn) => {
			if (turn.prompt.includes("<task>")) {
				at.childRequest = performance.now();
				await sleep(STREAM_MS / 2);
				turn.reply("Nothing is wrong.");
			} else if (turn.prompt !== "delegate") turn.reply("Read.");
			else if (turn.toolResult === undefined) {
				const stream = turn.beginToolCall("subagent");
				for (let piece = 0; piece < STREAM_PIECES; piece++) {
					await sleep(STREAM_MS / STREAM_PIECES);
					stream(CALL.slice((CALL.length * piece) / STREAM_PIECES, (CALL.length * (piece + 1)) / STREAM_PIECES));
				}
				turn.finish();
				at.callEnd = performance.now();
			} else {
				at.returned = performance.now();
				turn.reply("Started.");
			}
		};

		const samples: { cold: number; returned: number; childRequest: number }[] = [];
		for (let round = 0; round <= ROUNDS; round++) {
			await sleep(REST_MS);
			const cold = await coldPiMs(scratch);
			at = { callEnd: 0, returned: 0, childRequest: 0 };
			await withPi(scratch, ["-e", PACKAGE_ROOT], async (pi) => {
				await pi.prompt("delegate");
				const { prompt } = await model.nextTurn("## Background subagent");
				if (!prompt.includes("Nothing is wrong.")) throw new Error(`The child failed: ${prompt}`);
			});
			if (round > 0)
				samples.push({ cold, returned: at.returned - at.callEnd, childRequest: at.childRequest - at.callEnd });
		}
		const of = (name: keyof (typeof samples)[number]) => median(samples.map((sample) => sample[name]));
		return [
			ratio("End of a background call to the parent's next request", of("returned"), of("cold"), 0.2),
			ratio("End of a background call to the child's first request", of("childRequest"), of("cold"), 0.5),
		];
	});
