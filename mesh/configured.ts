// Imports only from Node, so that a supervisor with no radius never loads the rest of this folder.
import { existsSync } from "node:fs";
import { join } from "node:path";

export const membershipFile = (stateDir: string): string => join(stateDir, "fleet.json");

/** True once `init` or `join` has run. */
export const meshConfigured = (stateDir: string): boolean => existsSync(membershipFile(stateDir));

export const presenceConfigured = (stateDir: string, env: NodeJS.ProcessEnv): boolean =>
	Boolean(env.PI_RADIUS_API_KEY?.trim()) || meshConfigured(stateDir);
