// Usage: instance-agent STATE_DIR TAG. It waits for a Launch on stdin, and exits if stdin closes without one.
// It prints one line once its socket is listening.
import { spawn } from "node:child_process";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { tagged } from "../pi/environment.ts";
import { commandFor } from "../pi/locate.ts";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { AGENT_API, Launch } from "../protocol/api/agent.ts";
import { FleetError } from "../protocol/errors.ts";
import { parseJson } from "../protocol/lines.ts";
import { serve } from "../protocol/peer/serve.ts";
import { listenAt } from "../protocol/peer/unix.ts";
import { Journal } from "../state/journal.ts";
import { type StatePaths, statePaths } from "../state/paths.ts";
import { InstanceAgent } from "./agent.ts";
import { agentLog } from "./agent-log.ts";
import { agentHandlers } from "./handlers.ts";
import { LiveSession } from "./live-session.ts";

/** How long watchers get to read Pi's last events. */
const FAREWELL_MS = 1_000;

function startPi({ pi, args, env, conversation }: Launch, paths: StatePaths, tag: string) {
	const guard = join(PACKAGE_ROOT, "dist/guard-extension.js");
	const session = ["--session", conversation.sessionFile, "--session-dir", paths.sessions];
	const command = commandFor(pi.path, ["--mode", "rpc", ...session, "-e", guard, "-e", PACKAGE_ROOT, ...args]);
	return spawn(...command, { cwd: conversation.cwd, env: tagged(env, tag) });
}

async function run(launch: Launch, paths: StatePaths, tag: string): Promise<void> {
	const dir = paths.instance(launch.instanceId);
	const journal = new Journal(dir);
	const log = agentLog(join(dir, "agent.log"));
	// Dying would cost the turn, which is worse than whatever went wrong.
	process.on("uncaughtException", (error) => log(`${error.stack}\n`));

	let agent: InstanceAgent;
	try {
		const session = new LiveSession(paths, launch);
		agent = new InstanceAgent(startPi(launch, paths, tag), { tag, launch, journal, session, log });
	} catch (error) {
		const exit = { failure: FleetError.from(error).toFailure() };
		journal.saveProgress({ tag, conversation: launch.conversation, answer: journal.progress()?.answer ?? "", exit });
		return;
	}
	const living = agent.live();
	process.on("SIGTERM", () => {
		agent.end();
		agent.prompts.dropWaiting("The instance was stopped before it ran.");
	});

	const handlers = agentHandlers(agent);
	const onFault = (error: unknown) => log(`${error instanceof Error ? error.stack : error}\n`);
	const server = createServer((socket) => serve(socket, AGENT_API, handlers, { onFault }));
	await listenAt(server, paths.agentSocket(tag));
	process.stdout.on("error", () => {}).write("listening\n");

	await living;
	server.close();
	await agent.events.close(AbortSignal.timeout(FAREWELL_MS));
	await setImmediate();
}

async function main(stateDir = "", tag = ""): Promise<void> {
	const launch = Launch.safeParse(parseJson(await text(process.stdin))).data;
	if (launch) await run(launch, statePaths(stateDir), tag);
}

void main(...process.argv.slice(2)).then(
	() => process.exit(0),
	() => process.exit(1),
);
