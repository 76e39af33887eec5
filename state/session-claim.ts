import { hash } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { FleetError } from "../protocol/errors.ts";
import { oneLine } from "../protocol/text.ts";
import { claim, livingHolder } from "../system/claim.ts";
import type { StatePaths } from "./paths.ts";

/** Follows symlinks as far as the path exists. */
const canonical = (path: string): string =>
	existsSync(path) ? realpathSync(path) : join(canonical(dirname(path)), basename(path));

export const sessionClaimPath = (paths: StatePaths, sessionFile: string): string =>
	join(paths.run, `session-${hash("sha256", canonical(sessionFile)).slice(0, 32)}`);

/** Pi has no lock of its own, so whoever lets a Pi write `sessionFile` claims it first. Returns the claim's path. */
export function claimSession(paths: StatePaths, sessionFile: string, who: string): string {
	const path = sessionClaimPath(paths, sessionFile);
	const holder = claim(path, who);
	if (holder && holder.pid !== process.pid)
		throw new FleetError("session_in_use", `${sessionFile} is being written by ${oneLine(holder.who)}.`);
	return path;
}

export const isClaimed = (paths: StatePaths, sessionFile: string): boolean =>
	livingHolder(sessionClaimPath(paths, sessionFile)) !== undefined;
