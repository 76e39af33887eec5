import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export type Defer = (cleanUp: () => unknown) => void;

/** Gives `work` a temporary folder. Afterwards, runs what it deferred, last first, and removes the folder. */
export async function inScratch<T>(work: (dir: string, defer: Defer) => Promise<T>): Promise<T> {
	const dir = mkdtempSync(join(tmpdir(), "pi-fleet-bench-"));
	const cleanUps: (() => unknown)[] = [() => rmSync(dir, { recursive: true, force: true })];
	try {
		return await work(dir, (cleanUp) => cleanUps.unshift(cleanUp));
	} finally {
		for (const cleanUp of cleanUps) await cleanUp();
	}
}
