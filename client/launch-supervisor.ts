import { spawn } from "node:child_process";
import { unowned } from "../pi/environment.ts";
import { daemonArgs } from "../pi/package-root.ts";
import { Failure, FleetError } from "../protocol/errors.ts";
import { parseJson, splitLines } from "../protocol/lines.ts";

/** Resolves when a new supervisor is listening, or has found another that holds the lock. */
export async function startSupervisor(stateDir: string, env: NodeJS.ProcessEnv): Promise<void> {
	const child = spawn(process.execPath, daemonArgs("supervisor", stateDir), {
		cwd: "/",
		env: unowned(env),
		detached: true,
		stdio: ["ignore", "pipe", "ignore"],
	});
	child.on("error", () => {}).unref();
	for await (const { bytes } of splitLines(child.stdout)) {
		const failure = Failure.safeParse(parseJson(bytes.toString())).data;
		if (failure && failure.code !== "already_running") throw FleetError.fromFailure(failure);
		return;
	}
}
