// A sandbox can write its own folder of sessions, and could put a link or a pipe in the place of a session file.
import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { FleetError, hasCode } from "../../protocol/errors.ts";

const SANDBOX_PREFIX = "sandbox-";

export const sandboxSessions = (sessions: string, workspaceId: string): string =>
	join(sessions, SANDBOX_PREFIX + workspaceId);

/** Flags for opening a session that follow no link of a sandbox's, and wait for no pipe. */
export function sessionFlags(file: string, flags = constants.O_RDONLY): number {
	const isSandboxed = basename(dirname(file)).startsWith(SANDBOX_PREFIX);
	return flags | constants.O_NONBLOCK | (isSandboxed ? constants.O_NOFOLLOW : 0);
}

export const noSessionAt = (file: string) => new FleetError("bad_session", `There is no session file at ${file}.`);

export const openSession = (file: string): Promise<FileHandle> =>
	open(file, sessionFlags(file)).catch((error) => {
		throw hasCode(error, "ELOOP") ? noSessionAt(file) : error;
	});
