import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { FleetError } from "../protocol/errors.ts";

/** The size of `sun_path`, less its terminator. */
const MAX_SOCKET_PATH_BYTES = process.platform === "linux" ? 107 : 103;

export function defaultStateDir(env: NodeJS.ProcessEnv): string {
	const piDir = env.PI_CONFIG_DIR || join(env.HOME || homedir(), ".pi");
	return resolve(env.PI_FLEET_DIR || env.PI_ORCHESTRATOR_DIR || join(piDir, "orchestrator"));
}

/** Where everything in a state directory is. docs/state.md describes each file. */
export function statePaths(dir: string) {
	const upstreamSocket = join(dir, "orchestrator.sock");
	const bytes = Buffer.byteLength(upstreamSocket);
	if (bytes > MAX_SOCKET_PATH_BYTES) {
		const message = `The socket path ${upstreamSocket} is ${bytes} bytes, and this system allows ${MAX_SOCKET_PATH_BYTES}.`;
		throw new FleetError("socket_path_too_long", message);
	}
	return {
		dir,
		upstreamSocket,
		socket: join(dir, "fleet.sock"),
		peerSocket: join(dir, "peer.sock"),
		lock: join(dir, "supervisor.lock"),
		log: join(dir, "supervisor.log"),
		config: join(dir, "config.json"),
		index: join(dir, "instances.json"),
		instances: join(dir, "instances"),
		sessions: join(dir, "sessions"),
		workspaces: join(dir, "workspaces"),
		landings: join(dir, "landings"),
		background: join(dir, "background"),
		bin: join(dir, "bin"),
		machines: join(dir, "machines"),
		totals: join(dir, "totals"),
		notified: join(dir, "notified.json"),
		jobs: join(dir, "jobs.jsonl"),
		run: join(dir, "run"),
		web: join(dir, "web"),
		/** No longer than the path checked above. */
		agentSocket: (tag: string) => join(dir, "run", tag.slice(0, 13)),
		instance: (id: string) => join(dir, "instances", id),
	};
}
export type StatePaths = ReturnType<typeof statePaths>;
