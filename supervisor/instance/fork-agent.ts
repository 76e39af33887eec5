import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { unowned } from "../../pi/environment.ts";
import { daemonArgs, PACKAGE_ROOT } from "../../pi/package-root.ts";
import type { Launch, Preload } from "../../protocol/api/agent.ts";
import { Failure, FleetError } from "../../protocol/errors.ts";
import { parseJson } from "../../protocol/lines.ts";
import type { StatePaths } from "../../state/paths.ts";
import type { RunId } from "../../state/record.ts";
import { identify, processTable } from "../../system/process-table.ts";

/** An agent that has not been told what to run. It exits by itself if the supervisor dies first. */
export type IdleAgent = {
	run: RunId;
	preload(preload: Preload): void;
	/** Resolves when the agent is listening or has exited, with the cause if it could not start. */
	launch(launch: Launch): Promise<Failure | undefined>;
	dismiss(): void;
};

export function forkAgent(paths: StatePaths): IdleAgent {
	const tag = randomBytes(16).toString("hex");
	const child = spawn(process.execPath, daemonArgs("instance-agent", paths.dir, tag), {
		cwd: "/",
		env: unowned(process.env),
		detached: true,
		stdio: ["pipe", "pipe", "ignore"],
	});
	child.on("error", () => {});
	const agent = child.pid && identify(child.pid);
	if (!agent) throw new FleetError("start_failed", "The system would not start another process.");
	child.stdin.on("error", () => {});
	const listening = new Promise((resolve) => child.stdout.once("data", resolve).once("close", resolve));
	return {
		run: { tag, agent, bootId: processTable.bootId() },
		preload: (preload) => void child.stdin.write(`${JSON.stringify(preload)}\n`),
		async launch(launch) {
			child.stdin.end(`${JSON.stringify(launch)}\n`);
			const report = await listening;
			child.stdout.destroy();
			if (!report && !existsSync(PACKAGE_ROOT)) {
				const remedy =
					"Run `pi-fleet shutdown`. Instances keep running, and the next command starts the new supervisor.";
				return new FleetError("start_failed", `The supervisor runs from ${PACKAGE_ROOT}, which is gone.`, {
					remedy,
				}).toFailure();
			}
			return Failure.safeParse(parseJson(String(report))).data;
		},
		dismiss: () => void child.stdin.end(),
	};
}
