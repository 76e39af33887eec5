import { spawn } from "node:child_process";
import { unowned } from "../../pi/environment.ts";
import { daemonArgs } from "../../pi/package-root.ts";

/** Starts a shell that waits on a pipe from this process, and ends `tag` if that closes. Returns how to dismiss it. */
export function endIfSupervisorDies(tag: string): () => void {
	const args = ["-c", 'read -r _ || exec "$@"', "sh", process.execPath, ...daemonArgs("end-command", tag)];
	const watcher = spawn("/bin/sh", args, {
		cwd: "/",
		env: unowned(process.env),
		detached: true,
		stdio: ["pipe", "ignore", "ignore"],
	});
	// If the system is out of processes, the command's own start reports it.
	watcher.on("error", () => {}).stdin?.on("error", () => {});
	return () => void watcher.stdin?.end("\n");
}
