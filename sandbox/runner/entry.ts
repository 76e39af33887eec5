// The first program in a sandbox. It opens ports there, hands them to the runner, and then becomes the command.
// A socket keeps the network that it was made in, so the runner accepts connections from inside with no relay between.
import { once } from "node:events";
import { mkdirSync, symlinkSync, writeSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { dirname, join, relative } from "node:path";
import { type EntryOrder, type Listening, PRIVATE_FOLDER } from "./entry-order.ts";

const HOME = join(PRIVATE_FOLDER, "home");
const TMPDIR = join(PRIVATE_FOLDER, "tmp");

async function handOver(port?: number): Promise<number> {
	const server = createServer().listen(port ?? 0, "127.0.0.1");
	await once(server, "listening");
	process.send?.({ port } satisfies Listening, server);
	return (server.address() as AddressInfo).port;
}

/** Tools look for their files below `$HOME`, which is another folder in here. */
function linkIntoHome({ home, inHome }: EntryOrder): void {
	for (const path of inHome.toSorted()) {
		const link = join(HOME, relative(home, path));
		try {
			mkdirSync(dirname(link), { recursive: true });
			symlinkSync(path, link);
		} catch {
			// It is there already, or the command has put something of its own there.
		}
	}
}

async function enter(order: EntryOrder): Promise<void> {
	const { file, args, cwd, env } = order.command;
	const disconnected = once(process, "disconnect");
	for (const port of order.ports) await handOver(port);
	const proxy = `http://127.0.0.1:${await handOver()}`;
	await disconnected;
	for (const folder of [HOME, TMPDIR]) mkdirSync(folder, { recursive: true });
	linkIntoHome(order);
	process.chdir(cwd);

	const proxies = Object.entries({ http_proxy: proxy, https_proxy: proxy, no_proxy: "localhost,127.0.0.1,::1" });
	const bothCases = proxies.flatMap(([name, value]) => [name, name.toUpperCase()].map((one) => [one, value]));
	// Node ignores these, and so would the command. A handler is reset when the program changes.
	for (const signal of ["SIGPIPE", "SIGXFSZ"]) process.on(signal, () => {});
	process.execve?.("/bin/sh", ["sh", "-c", 'exec "$@"', "pi-fleet", file, ...args], {
		...env,
		...Object.fromEntries(bothCases),
		...{ HOME, TMPDIR, NODE_USE_ENV_PROXY: "1" },
	});
}

process.once("message", (order: EntryOrder) =>
	enter(order).catch((error) => {
		writeSync(2, `pi-fleet: The sandbox could not be entered: ${error.message}\n`);
		process.exit(126);
	}),
);
