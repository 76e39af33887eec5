// `pi-fleet __ssh`, which an operator runs here over SSH. Other releases call it, so its arguments and output cannot change.
import { existsSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { Connection } from "../../client/connection.ts";
import { FleetClient } from "../../client/fleet-client.ts";
import { membershipFile } from "../../mesh/configured.ts";
import { definedVariables } from "../../pi/environment.ts";
import { locatePi } from "../../pi/locate.ts";
import { FleetError } from "../../protocol/errors.ts";
import { connectTo } from "../../protocol/peer/unix.ts";
import type { StatePaths } from "../../state/paths.ts";

/** Starts a supervisor if none runs, and replaces one that is too old to be reached this way. */
async function requireSupervisor(mayReplace = true): Promise<StatePaths> {
	const connection = new Connection({});
	const supervisor = await connection.openFor({}).finally(() => connection.close());
	if (supervisor.has("membership")) return connection.paths;
	if (!mayReplace) throw new FleetError("incompatible", "A service keeps starting an older supervisor there.");
	await new FleetClient().shutdown();
	return requireSupervisor(false);
}

export async function farEnd(what: string): Promise<never> {
	try {
		if (what === "installed") {
			const hasPi = await locatePi(definedVariables(process.env)).catch(() => undefined);
			await pipeline([`pi-fleet${hasPi ? " pi" : ""}\n`], process.stdout, { end: false });
			process.exit(0);
		}
		const paths = await requireSupervisor();
		if (what === "peer" && !existsSync(membershipFile(paths.dir)))
			throw new FleetError("not_joined", "That machine is in no fleet.");
		const socket = await connectTo(what === "peer" ? paths.peerSocket : paths.socket);
		// Either direction's end is the end of the link, and the other side needs no reason.
		await Promise.race([pipeline(process.stdin, socket), pipeline(socket, process.stdout)]).catch(() => {});
		process.exit(0);
	} catch (error) {
		console.error(`\n\n\n${FleetError.from(error).message}`);
		process.exit(1);
	}
}
