// Clones from `laptop` to `box`, for the benchmarks of each transport.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ScratchMachine } from "../demo/scratch-machine.ts";
import { appenderAt, writeSession } from "../pi/session/write.ts";
import { makeDirtyRepository, sourceText } from "../test/support/git.ts";
import { timeMs } from "./measure.ts";

/** Long enough for the target's next spare to finish loading, so that it is not timed with whatever comes next. */
const REST_MS = 2_000;

/** An instance with a session of `megabytes`, in a dirty repository of 500 files for each megabyte. */
export async function makeSource({ client, scratch }: ScratchMachine, megabytes: number) {
	const repository = makeDirtyRepository(join(scratch.home, `repository-${megabytes}`), 500 * megabytes);
	async function* entries() {
		const append = appenderAt(undefined);
		for (let bytes = 0; bytes < megabytes * 1e6; ) {
			const json = append({
				type: "message",
				message: { role: "user", content: sourceText(String(bytes)), timestamp: 0 },
			});
			bytes += json.length;
			yield json;
		}
	}
	const { sessionFile } = await writeSession(scratch.home, { cwd: repository.root, entries: entries() });
	return { ...repository, id: (await client.spawn({ session: sessionFile })).id };
}

export async function cloneMs({ client }: ScratchMachine, id: string): Promise<number> {
	await sleep(REST_MS);
	const elapsedMs = await timeMs(() => client.clone(id, { to: "box", label: "copy" }));
	await client.remove("box:copy", { force: true });
	await sleep(REST_MS);
	return elapsedMs;
}

/** Neither side keeps anything from an earlier clone. */
export function firstCloneMs(laptop: ScratchMachine, box: ScratchMachine, id: string): Promise<number> {
	for (const { scratch } of [laptop, box])
		rmSync(join(scratch.stateDir, "workspaces"), { recursive: true, force: true });
	return cloneMs(laptop, id);
}
