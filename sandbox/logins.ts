// A sandboxed Pi gets an access token and never the refresh token. If it renewed a log-in itself, the provider would
// replace the refresh token, and the user would be logged out. If it could write the user's auth.json, it could put a
// command there for the user's Pi to run.
import { existsSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { definedVariables } from "../pi/environment.ts";
import { providerAccess } from "../pi/provider-access.ts";
import { readPiFile } from "../pi/trust.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Logins } from "../protocol/sandbox.ts";

/** Any Pi that is asked for a log-in renews it when it has this little left. */
const RENEWED_WITHIN_MS = 5 * 60_000;
/** The Pi inside is told of a later expiry, so that the one outside comes first. */
const HEAD_START_MS = 4 * 60_000;
const LOOK_EVERY_MS = 5_000;
const RETRY_MS = 60_000;
/** Pi may read the file while it is written, so it never gets shorter. */
const FILE_LENGTH = 32_768;

const Login = z.looseObject({ type: z.literal("oauth"), expires: z.number() });

const savedLogin = (agentDir: string, provider: string) =>
	Login.safeParse(readPiFile(agentDir, "auth.json")[provider]).data;

/** The user's log-in as a sandbox gets it, if the provider has one. */
export function loginOf(agentDir: string, provider: string) {
	const login = savedLogin(agentDir, provider);
	return login && { ...login, refresh: "", expires: login.expires + HEAD_START_MS };
}

/** Writes in place, because a sandbox keeps showing the file that it started with. */
export function writeCredentials(file: string, credentials: object): void {
	const flag = existsSync(file) ? "r+" : "w";
	writeFileSync(file, JSON.stringify(credentials).padEnd(FILE_LENGTH), { flag, mode: 0o600 });
}

async function renew({ pi, args, fallbackModel, agentDir, file, providers }: Logins): Promise<void> {
	const isDue = (provider: string) => Number(savedLogin(agentDir, provider)?.expires) < Date.now() + RENEWED_WITHIN_MS;
	if (providers.some(isDue)) await providerAccess(pi, definedVariables(process.env), args, fallbackModel);
	// Another Pi may have renewed one too.
	const shown = readPiFile(dirname(file), basename(file));
	const fresh = { ...shown, ...Object.fromEntries(providers.map((id) => [id, loginOf(agentDir, id) ?? shown[id]])) };
	if (JSON.stringify(fresh) !== JSON.stringify(shown)) writeCredentials(file, fresh);
	if (providers.some(isDue)) throw new Error("It is still about to expire.");
}

/** Goes on for as long as the process lives. */
export async function keepLoginsFresh(logins: Logins, tell: (message: string) => void): Promise<never> {
	while (true) {
		const failure = await renew(logins).catch(messageOf);
		if (failure) tell(`A log-in could not be renewed. ${failure}`);
		await sleep(failure ? RETRY_MS : LOOK_EVERY_MS);
	}
}
