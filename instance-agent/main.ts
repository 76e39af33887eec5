// Usage: instance-agent STATE_DIR TAG. It waits for a Launch on stdin, and exits if stdin closes without one.
// A Preload may come first. It prints one line of JSON: null once it is listening, or the Failure that stopped it.
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { launchPi, ParkedPi } from "../pi/launcher/launcher.ts";
import { PACKAGE_COPY_VARIABLE, packageLink, updatePackageLink } from "../pi/package-copy.ts";
import { AGENT_API, Launch, Preload } from "../protocol/api/agent.ts";
import { type Failure, FleetError } from "../protocol/errors.ts";
import { parseJson, splitLines } from "../protocol/lines.ts";
import { serve } from "../protocol/peer/serve.ts";
import { listenAt } from "../protocol/peer/unix.ts";
import { Journal } from "../state/journal.ts";
import { type StatePaths, statePaths } from "../state/paths.ts";
import { tagged } from "../system/process-tags.ts";
import { InstanceAgent } from "./agent.ts";
import { agentLog } from "./agent-log.ts";
import { agentHandlers } from "./handlers.ts";
import { keepPackageCopy } from "./keep-package.ts";
import { LiveSession } from "./live-session.ts";

/** How long watchers get to read Pi's last events. */
const LAST_EVENTS_MS = 1_000;

/** Ignores a failed write, since the supervisor may be gone. */
const report = (failure: Failure | null) =>
	new Promise((written) => process.stdout.on("error", () => {}).write(`${JSON.stringify(failure)}\n`, written));

/** What the agent has before its Launch arrives. */
type Prepared = { paths: StatePaths; tag: string; packageCopy: string; parked?: ParkedPi };

function startPi({ pi, args, env, conversation, sandboxPlan }: Launch, { paths, tag, packageCopy, parked }: Prepared) {
	updatePackageLink(packageCopy);
	const root = packageLink(packageCopy);
	const session = ["--session", conversation.sessionFile, "--session-dir", sandboxPlan?.sessions ?? paths.sessions];
	const extensions = ["-e", join(root, "dist/guard-extension.js"), "-e", root];
	const flags = ["--mode", "rpc", ...session, ...extensions, ...args];
	const variables = { ...tagged(env, tag), [PACKAGE_COPY_VARIABLE]: packageCopy };
	const confinement = sandboxPlan && { ...sandboxPlan.pi, read: [...sandboxPlan.pi.read, dirname(packageCopy)] };
	return launchPi({ pi, args: flags, cwd: conversation.cwd, env: variables, confinement }, parked);
}

async function run(launch: Launch, prepared: Prepared): Promise<void> {
	const { paths, tag } = prepared;
	const dir = paths.instance(launch.instanceId);
	const journal = new Journal(dir);
	const log = agentLog(join(dir, "agent.log"));
	// Dying would cost the turn, which is worse than whatever went wrong.
	process.on("uncaughtException", (error) => log(`${error.stack}\n`));

	const session = new LiveSession(paths, launch);
	const agent = new InstanceAgent(startPi(launch, prepared), {
		tag,
		launch,
		journal,
		session,
		store: paths.workspaces,
		log,
	});
	const ended = agent.run();
	process.on("SIGTERM", () => agent.stop());

	const handlers = agentHandlers(agent);
	const onFault = (error: unknown) => log(`${error instanceof Error ? error.stack : error}\n`);
	const server = createServer((socket) => serve(socket, AGENT_API, handlers, { onFault }));
	await listenAt(server, paths.agentSocket(tag));
	await report(null);

	await ended;
	server.close();
	await agent.events.close(AbortSignal.timeout(LAST_EVENTS_MS));
	await setImmediate();
}

async function main(stateDir = "", tag = ""): Promise<void> {
	const packageCopy = keepPackageCopy(stateDir);
	let parked: ParkedPi | undefined;
	for await (const { bytes } of splitLines(process.stdin)) {
		const message = parseJson(bytes.toString());
		const launch = Launch.safeParse(message).data;
		if (launch) return run(launch, { paths: statePaths(stateDir), tag, packageCopy, parked });
		const { pi, env } = Preload.parse(message);
		parked = ParkedPi.park(pi, tagged(env, tag));
	}
	parked?.release();
}

void main(...process.argv.slice(2)).then(
	() => process.exit(0),
	(error) => report(FleetError.from(error).toFailure()).then(() => process.exit(1)),
);
