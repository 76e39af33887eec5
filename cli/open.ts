import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Connection } from "../client/connection.ts";
import { TERMINAL_SESSION_VARIABLE, type TerminalSession } from "../extension/terminal-session/variable.ts";
import { definedVariables } from "../pi/environment.ts";
import { commandFor, locatePi } from "../pi/locate.ts";
import { withLauncherVariables } from "../pi/managed-install.ts";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { TerminalSessionEnd } from "../protocol/api/supervisor-api.ts";
import { oneLine } from "../protocol/text.ts";
import { claimSession } from "../state/session-claim.ts";
import { addHolder, release } from "../system/claim.ts";
import { readJson } from "../system/files.ts";
import { type Report, tell } from "./output.ts";

export async function openInTerminal(connection: Connection, address: string): Promise<Report> {
	const { paths } = connection;
	const pi = await locatePi(definedVariables(process.env));
	const { activity = "idle" } = await connection.call("status", { instance: address });
	if (activity !== "idle") tell("Waiting for the turn to end. `pi-fleet abort` ends it now.");
	const { instance, args } = await connection.call("lend", { instance: address });
	const { id, label, cwd, cost, childCost = 0, sessionFile = "", model, thinking } = instance;

	const terminalSession: TerminalSession = {
		stateDir: paths.dir,
		who: `"${label}", open in a terminal`,
		reportFile: join(paths.instance(id), "open.json"),
		cost: cost - childCost,
	};
	const claim = claimSession(paths, sessionFile, terminalSession.who);
	rmSync(terminalSession.reportFile, { force: true });
	const flags = [
		...["--session", sessionFile, "--session-dir", paths.sessions],
		...["-e", join(PACKAGE_ROOT, "extension/terminal-session/index.ts"), "-e", PACKAGE_ROOT],
		...(model ? ["--model", model] : []),
		...(thinking ? ["--thinking", thinking] : []),
	];
	const env = {
		...withLauncherVariables(pi.path, definedVariables(process.env)),
		[TERMINAL_SESSION_VARIABLE]: JSON.stringify(terminalSession),
	};
	const child = spawn(...commandFor(pi.path, [...flags, ...args]), { cwd, env, stdio: "inherit" });
	if (child.pid) addHolder(claim, child.pid, terminalSession.who);
	// The terminal sends these to Pi as well. Outliving them is what gets the instance back when its window is closed.
	for (const signal of ["SIGINT", "SIGHUP"]) process.on(signal, () => {});
	process.on("SIGTERM", () => child.kill());
	await once(child, "exit").finally(() => release(claim));

	const back = await connection.call("takeBack", {
		instance: id,
		left: readJson(terminalSession.reportFile, TerminalSessionEnd),
	});
	return { fields: { instance: back }, text: `${oneLine(label)} is back in the fleet.` };
}
