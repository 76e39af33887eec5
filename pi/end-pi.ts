// A provider replaces the refresh token when Pi renews a log-in. A Pi that dies before it has saved the new one logs
// the user out. Pi finishes saving after one SIGTERM, but not after a second one or a SIGKILL.
import { existsSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { endProcesses, ownedProcesses, STOP_GRACE_MS } from "../system/process-tree.ts";

/** Pi gives a renewal 15 s. */
export const LOGIN_RENEWAL_MS = 16_000;
const POLL_MS = 50;

/** Pi holds the lock on auth.json from before it asks the provider until it has saved. The lock does not name its holder. */
function isRenewingLogin(agentDir: string): boolean {
	const file = join(agentDir, "auth.json");
	const lock = existsSync(file) && statSync(`${realpathSync(file)}.lock`, { throwIfNoEntry: false });
	return Boolean(lock && Date.now() - lock.mtimeMs < LOGIN_RENEWAL_MS);
}

/** Waits while some Pi renews a log-in and `tag` has processes. */
export async function waitForLoginRenewal(tag: string, agentDir: string): Promise<void> {
	const deadline = performance.now() + LOGIN_RENEWAL_MS;
	while (performance.now() < deadline && isRenewingLogin(agentDir) && ownedProcesses(tag).length > 0)
		await sleep(POLL_MS);
}

/** As `endProcesses`, but no SIGKILL is sent while a log-in is being renewed, or before `lastWork` has settled. */
export const endPi = (tag: string, agentDir: string, lastWork?: Promise<unknown>): Promise<void> =>
	endProcesses(
		tag,
		STOP_GRACE_MS,
		async () => void (await Promise.all([waitForLoginRenewal(tag, agentDir), lastWork])),
	);

/** For a Pi that may have had a SIGTERM already, as a subagent has when its whole instance is being stopped. */
export async function endChildPi(tag: string, agentDir: string): Promise<void> {
	if (isRenewingLogin(agentDir)) await waitForLoginRenewal(tag, agentDir);
	await endPi(tag, agentDir);
}
