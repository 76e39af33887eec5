import { spawn } from "node:child_process";
import { commandFor, type PiProgram } from "../pi/locate.ts";
import { packageFile } from "../pi/package-copy.ts";

const REAPER = "extension/subagent/reaper.ts";
/**
 * A line on stdin dismisses it. End of input without one means that its owner died.
 * It removes the directory at once, in case it is killed itself, and again when nothing can be writing there.
 */
const WATCH = `trap '' HUP INT TERM; read -r _ && exit; dir=$1; shift; rm -rf -- "$dir"; "$@"; rm -rf -- "$dir"`;

/**
 * If this process dies, even by SIGKILL, removes `directory` and ends every process with `tag`.
 * Until then it is one idle shell. Returns the function that dismisses it.
 */
export function startWatchdog(pi: PiProgram, tag: string, directory: string): () => void {
	// Pi is the one program sure to be here that can run our TypeScript.
	const piArguments = ["-p", "--no-session", "--offline", "--no-approve", "--no-extensions", "-e", packageFile(REAPER)];
	const watchdog = spawn(
		"/bin/sh",
		["-c", WATCH, "pi-fleet-guard", directory, ...commandFor(pi.path, piArguments).flat()],
		{
			cwd: "/",
			env: { ...process.env, PI_FLEET_REAP: tag },
			detached: true,
			stdio: ["pipe", "ignore", "ignore"],
		},
	);
	// Without a watchdog, children are still ended on every path but SIGKILL.
	watchdog.on("error", () => {});
	watchdog.stdin.on("error", () => {});
	return () => watchdog.stdin.end("\n");
}
