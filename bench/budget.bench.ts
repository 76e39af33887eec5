// Many instances on two machines spend one total as fast as they can.
import { isPausedAtTotal } from "../protocol/instance.ts";
import { withFleets } from "./fleet.ts";
import type { Benchmark } from "./measure.ts";

const INSTANCES = Number(process.env.BENCH_INSTANCES ?? 20);
/** What the scripted model charges for each request, in dollars. */
const PRICE = 0.002;
const REQUESTS = 15 * INSTANCES;

export const run: Benchmark = () =>
	withFleets(async ({ model, pair }) => {
		const [{ client, scratch }, box] = await pair({ warmSpares: 0 });
		model.script = (turn) => turn.callTool("bash", { command: "true" });
		const root = await client.spawn({ cwd: scratch.project, totalBudget: REQUESTS * PRICE });
		const tree = [root];
		while (tree.length < INSTANCES)
			tree.push(await client.clone(root.id, tree.length % 2 ? { to: "box", cwd: box.scratch.project } : {}));

		await Promise.all(tree.map(({ address }) => client.submit(address, "Never stop.")));
		for (const { address } of tree)
			for await (const instance of client.track(address)) if (isPausedAtTotal(instance)) break;

		const sent = model.turns.length;
		if (sent < REQUESTS) throw new Error(`The tree paused after ${sent} of the ${REQUESTS} requests that it may send.`);
		return [
			{
				name: `Requests beyond one total, by ${INSTANCES} instances on two machines`,
				value: sent - REQUESTS,
				unit: "",
				atMost: INSTANCES,
				basis: `the model got ${sent} and the total pays for ${REQUESTS}; each instance can have one in flight`,
			},
		];
	});
