import type { Command } from "commander";
import { FleetClient } from "../../client/fleet-client.ts";
import { unowned } from "../../pi/environment.ts";
import { daemonArgs } from "../../pi/package-root.ts";
import { hasCode } from "../../protocol/errors.ts";
import { plural } from "../../protocol/text.ts";
import { defaultStateDir } from "../../state/paths.ts";
import { action } from "../action.ts";

/** Only a new program image sheds the tag of an instance whose shell ran this. */
export function runDaemon(...program: Parameters<typeof daemonArgs>): void {
	process.execve?.(process.execPath, [process.execPath, ...daemonArgs(...program)], unowned(process.env));
}

export function addSupervisorCommands(program: Command): void {
	program
		.command("serve")
		.description("run the supervisor in the foreground")
		.action(() => runDaemon("supervisor", defaultStateDir(process.env), "--foreground"));

	program
		.command("shutdown")
		.description("end the supervisor; instances keep running")
		.option("--stop-instances", "stop every instance first")
		.action(
			action<{ stopInstances?: boolean }>(async ({ options }) => {
				// Instances may be running without a supervisor, and stopping them takes one.
				const fleet = new FleetClient({ start: options.stopInstances ?? false });
				try {
					const leftRunning = await fleet.shutdown(options);
					const left = leftRunning > 0 ? ` It left ${plural(leftRunning, "instance")} running.` : "";
					return { fields: { leftRunning }, text: `The supervisor has ended.${left}` };
				} catch (error) {
					if (error instanceof Error && hasCode(error.cause, "ENOENT", "ECONNREFUSED"))
						return { fields: {}, text: "No supervisor is running." };
					throw error;
				} finally {
					fleet.close();
				}
			}),
		);
}
