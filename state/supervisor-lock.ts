import fs from "node:fs";
import { lock } from "proper-lockfile";
import { FleetError } from "../protocol/errors.ts";
import { claim, release } from "../system/claim.ts";
import type { StatePaths } from "./paths.ts";

type Done = (error?: unknown) => void;

function attempt(work: () => void, done: Done): void {
	try {
		work();
	} catch (error) {
		done(error);
		return;
	}
	done();
}

/**
 * Makes this process the only supervisor of a state directory, and returns the function that lets go.
 *
 * proper-lockfile releases the lock at exit and calls `onLost` if it disappears. Its own test for a dead holder is
 * age, which would delay a restart and would rob a supervisor that is only paused, so its directory is a claim.
 */
export function lockStateDir(paths: StatePaths, onLost: (error: Error) => void): Promise<() => Promise<void>> {
	function take(): void {
		// An empty file may still fit on a full disk, where `stop` and `rm` are needed most.
		const holder = claim(paths.lock, "");
		if (holder)
			throw new FleetError("already_running", `A supervisor is already running on ${paths.dir} (pid ${holder.pid}).`);
	}
	return lock(paths.dir, {
		lockfilePath: paths.lock,
		stale: Number.MAX_SAFE_INTEGER,
		update: 2_000,
		onCompromised: onLost,
		fs: {
			...fs,
			mkdir: (_: string, done: Done) => attempt(take, done),
			rmdir: (_: string, done: Done) => attempt(() => release(paths.lock), done),
			rmdirSync: release,
		},
	});
}
