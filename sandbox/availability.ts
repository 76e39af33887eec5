import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { FleetError, hasCode } from "../protocol/errors.ts";
import { oneLine } from "../protocol/text.ts";
import { BUBBLEWRAP, bubblewrapArgs } from "../system/sandbox/bubblewrap.ts";

const NO_LINUX = "Start it on a Linux machine with --on, or leave out --sandbox.";
const NO_PROGRAM = "Install it, as with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`.";
const NO_NAMESPACES =
	"Allow bubblewrap to make user namespaces. Ubuntu needs an AppArmor profile for that, and a container needs its host's leave. docs/sandbox.md has the steps.";

const unavailable = (cause: string, remedy: string) =>
	new FleetError("sandbox_unavailable", `This machine cannot run a sandbox: ${cause}`, { remedy });

/** Starts an empty sandbox, and throws the cause and the fix if that fails. */
export async function requireSandbox(env: NodeJS.ProcessEnv): Promise<void> {
	if (process.platform !== "linux") throw unavailable("it is not Linux.", NO_LINUX);
	const args = [...bubblewrapArgs({ read: [], write: [] }), "--", "/bin/sh", "-c", ":"];
	await promisify(execFile)(BUBBLEWRAP, args, { env: { PATH: env.PATH } }).catch((error) => {
		if (hasCode(error, "ENOENT")) throw unavailable("bubblewrap is not installed.", NO_PROGRAM);
		throw unavailable(oneLine(error.stderr || error.message, 300), NO_NAMESPACES);
	});
}

export const canSandbox = (env: NodeJS.ProcessEnv): Promise<boolean> =>
	requireSandbox(env).then(
		() => true,
		() => false,
	);
