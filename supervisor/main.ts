// Usage: supervisor STATE_DIR [--foreground]. In the background it prints one line of JSON for whoever started it:
// null once it is listening, or the Failure that stopped it.
import { daemonArgs } from "../pi/package-root.ts";
import { FleetError } from "../protocol/errors.ts";
import { printable } from "../protocol/text.ts";
import { statePaths } from "../state/paths.ts";
import { OrchestratorSupervisor } from "./supervisor.ts";

async function main(stateDir = "", mode?: string): Promise<number> {
	const foreground = mode === "--foreground";
	// Whoever started it may be gone.
	for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

	let supervisor: OrchestratorSupervisor;
	try {
		supervisor = await OrchestratorSupervisor.start(statePaths(stateDir), { logToStderr: foreground });
	} catch (error) {
		const failure = FleetError.from(error).toFailure();
		if (foreground) console.error(printable(`pi-fleet: ${failure.message}\n${failure.remedy}`));
		else await new Promise((written) => process.stdout.write(`${JSON.stringify(failure)}\n`, written));
		return 1;
	}
	process.on("uncaughtException", (err) => supervisor.log.error({ err }, "uncaught exception"));
	for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => supervisor.end());
	console.log(foreground ? `pi-fleet listening on ${statePaths(stateDir).upstreamSocket}` : "null");
	await supervisor.ended;
	// The pid stays the same, so a service manager or a terminal keeps hold of the new supervisor.
	if (supervisor.restarts)
		process.execve?.(
			process.execPath,
			[process.execPath, ...daemonArgs("supervisor", ...process.argv.slice(2))],
			process.env,
		);
	return 0;
}

void main(...process.argv.slice(2)).then(process.exit);
