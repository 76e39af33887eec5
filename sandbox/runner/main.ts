// The runner: the process outside a sandbox. It starts bubblewrap, carries the allowed connections, and renews log-ins.
// Usage: sandbox, with an Order in its environment. The command gets its stdin, stdout and stderr.
import { spawn } from "node:child_process";
import { writeSync } from "node:fs";
import type { Server } from "node:net";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { TAGS_VARIABLE } from "../../system/process-tags.ts";
import { BUBBLEWRAP, bubblewrapArgs, describeExit } from "../../system/sandbox/bubblewrap.ts";
import { ORDER_VARIABLE, type Order } from "../../system/sandbox/confine.ts";
import { loopbackPorts } from "../hosts.ts";
import { keepLoginsFresh } from "../logins.ts";
import { type EntryOrder, type Listening, PRIVATE_FOLDER } from "./entry-order.ts";
import { serveLoopbackPort, serveProxy } from "./network.ts";

/** bubblewrap would die of these and take Pi with it, before Pi had saved its turn. */
const IGNORING_SIGNALS = 'trap "" HUP INT TERM; exec "$@"';

/** `process.stderr` would make the descriptor non-blocking, for the command too. */
const tell = (message: string) => void writeSync(2, `pi-fleet: ${message}\n`);

const { command, hosts, privateFolder, logins, ...mounts }: Order = JSON.parse(process.env[ORDER_VARIABLE] ?? "");
delete process.env[ORDER_VARIABLE];
for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"]) process.on(signal, () => {});

// A new session keeps the command from our process group and from the user's terminal.
const options = ["--new-session", "--bind", privateFolder, PRIVATE_FOLDER, "--chdir", "/"];
const entry = [process.execPath, `${PACKAGE_ROOT}/dist/sandbox-entry.js`];
const bubblewrap = spawn(
	"/bin/sh",
	["-c", IGNORING_SIGNALS, "sh", BUBBLEWRAP, ...bubblewrapArgs(mounts, options), "--", ...entry],
	// The command can read the environment that bubblewrap started with.
	{ env: { PATH: process.env.PATH, [TAGS_VARIABLE]: process.env[TAGS_VARIABLE] }, stdio: [0, 1, 2, "ipc"] },
);
bubblewrap.on("exit", (code) => {
	if (code === null || describeExit(code) === "SIGKILL") process.kill(process.pid, "SIGKILL");
	process.exit(code);
});

const home = process.env.HOME ?? "/";
const inHome = [...mounts.read, ...mounts.write].filter((path) => path.startsWith(`${home}/`));
const order: EntryOrder = { command, ports: loopbackPorts(hosts), home, inHome };
// If bubblewrap cannot start, it says why and exits.
bubblewrap.send(order, () => {});
bubblewrap.on("message", ({ port }: Listening, listener: Server) => {
	if (port) return serveLoopbackPort(listener, port);
	serveProxy(listener, hosts, tell);
	// The entry starts the command only now, so that nothing untrusted ever holds the channel.
	bubblewrap.disconnect();
});
if (logins) keepLoginsFresh(logins, tell);
