import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { makeScratchHome } from "../demo/scratch-home.ts";
import { ScratchMachine } from "../demo/scratch-machine.ts";
import { ScriptedModel } from "../demo/scripted-model.ts";
import type { Config } from "../state/config.ts";
import { type Link, startLink } from "../test/chaos/link.ts";
import { API_KEY, launchRadius } from "../test/support/radius-processes.ts";
import { giveSsh, installLikeNvm, startSshd } from "../test/support/sshd.ts";
import { timeMs } from "./measure.ts";

export type Bench = {
	model: ScriptedModel;
	machine(config?: Partial<Config>): ScratchMachine;
	/** An operator, and the worker `box`, paired through a radius in its own process. */
	pair(config?: Partial<Config>): Promise<[ScratchMachine, ScratchMachine]>;
	/** The same two, paired over SSH through a link that can be slowed. */
	pairOverSsh(): Promise<[ScratchMachine, ScratchMachine, Link]>;
};

export async function withFleets<T>(measure: (bench: Bench) => Promise<T>): Promise<T> {
	const model = await ScriptedModel.start();
	const cleanUps: (() => unknown)[] = [() => model.close()];
	function machine(config?: Partial<Config>): ScratchMachine {
		const made = new ScratchMachine(makeScratchHome(model), config);
		cleanUps.unshift(() => made.destroy());
		return made;
	}
	async function pair(config?: Partial<Config>): Promise<[ScratchMachine, ScratchMachine]> {
		const [laptop, box] = [machine(config), machine(config)];
		const radius = await launchRadius({ dataDir: join(laptop.scratch.home, "radius") });
		cleanUps.unshift(radius.stop);
		await laptop.run(["init", "--radius", radius.url, "--name", "laptop"], { env: { PI_RADIUS_API_KEY: API_KEY } });
		await box.run(["join", "--name", "box"], { input: (await laptop.run(["invite"])).stdout });
		return [laptop, box];
	}
	async function pairOverSsh(): Promise<[ScratchMachine, ScratchMachine, Link]> {
		const [laptop, box] = [machine(), machine()];
		installLikeNvm(box.scratch);
		const sshd = await startSshd(box.scratch);
		const link = await startLink(() => sshd.port);
		cleanUps.unshift(link.close, sshd.close);
		giveSsh(laptop.scratch).allow("box", sshd, link.port);
		await laptop.run(["add", "box", "--ssh", "box"]);
		return [laptop, box, link];
	}
	try {
		return await measure({ model, machine, pair, pairOverSsh });
	} finally {
		for (const cleanUp of cleanUps) await cleanUp();
	}
}

export const bareNodeMs = ({ scratch: { env } }: ScratchMachine): Promise<number> =>
	timeMs(() => once(spawn(process.execPath, ["-e", "0"], { env }), "close"));

/** The mean of a burst, since one round trip is too short to time alone. */
export async function roundTripMs(trip: () => Promise<unknown>, count = 200): Promise<number> {
	return (
		(await timeMs(async () => {
			for (let done = 0; done < count; done++) await trip();
		})) / count
	);
}
