import { join } from "node:path";
import type { Command } from "commander";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { oneLine } from "../../protocol/text.ts";
import { defaultStateDir, statePaths } from "../../state/paths.ts";
import type { AddressOptions } from "../../web/server/address.ts";
import type { Device } from "../../web/server/devices.ts";
import { action, type Invocation, usageError } from "../action.ts";
import { asJson, safeJson, tell, write } from "../output.ts";
import { age, table } from "../views/table.ts";

const webDir = (): string => statePaths(defaultStateDir(process.env)).web;
const openDevices = async () => new (await import("../../web/server/devices.ts")).Devices(webDir());

export const withAddressOptions = (command: Command): Command =>
	command
		.option("--listen <host:port>", "where the page is served (default: 127.0.0.1:7434)")
		.option("--url <url>", "the address that browsers use, such as your proxy's")
		.option("--tls-cert <file>", "serve TLS with this certificate")
		.option("--tls-key <file>", "and this key");

async function printLink(origin: string, json: boolean): Promise<void> {
	const link = (await openDevices()).newLink(origin);
	// One line, so that a program can read it while the server runs on.
	if (json) return write(`${safeJson(JSON.stringify(asJson("web_result", { fields: { ...link, origin } })))}\n`);
	const { renderUnicodeCompact } = await import("uqr");
	const code = renderUnicodeCompact(link.url, { border: 2 });
	// A camera needs dark on light, whatever the terminal's own colours are.
	const shown = process.stdout.isTTY ? code.replace(/^.+$/gm, "\x1b[97;40m$&\x1b[0m") : code;
	await write(`${shown}\n\n${link.url}\n`);
	tell("Open the link or scan the code. It logs in one device, once, within 10 minutes.");
	if (/^http:/.test(origin)) tell("Only this computer can reach that address. For a phone, see --url in docs/web.md.");
}

async function web({ options: { link, ...address }, json }: Invocation<AddressOptions & { link: boolean }>) {
	const { alreadyServing, runningServer, serveWeb } = await import("../../web/server/serve.ts");
	const dir = webDir();
	const running = runningServer(dir);
	if (running) {
		const isSameUrl = address.url !== undefined && URL.parse(address.url)?.origin === running.origin;
		const isSamePort = address.url === undefined && running.origin.endsWith(address.listen ?? "");
		if (!link || !(isSameUrl || isSamePort)) throw alreadyServing(running);
		if (!json) tell(`The web server is already running, as process ${running.pid}.`);
		return void (await printLink(running.origin, json));
	}
	const stopped = new Promise((resolve) => process.once("SIGINT", resolve).once("SIGTERM", resolve));
	const pageDir = join(PACKAGE_ROOT, "dist/web");
	const server = await serveWeb({ ...address, dir, pageDir, env: process.env, warn: tell });
	try {
		if (link) await printLink(server.origin, json);
		if (!json) tell(`Serving ${server.origin} until you press Ctrl+C. Run \`pi-fleet web\` again for another link.`);
		await stopped;
	} finally {
		server.close();
	}
	// Open sockets and requests would keep the process alive.
	return process.exit(0);
}

const deviceRow = ({ id, name, createdAt, lastSeenAt, push }: Device): string[] => [
	...[id, oneLine(name), `${age(createdAt)} ago`, `${age(lastSeenAt)} ago`],
	push ? "on" : "off",
];

export function addWebCommands(program: Command): void {
	const command = withAddressOptions(program.command("web"))
		.description("serve the fleet to a browser or a phone, and print a link that logs one in")
		.option("--no-link", "print no link, as a service should")
		.action(action(web));

	command
		.command("devices")
		.description("list the browsers that are logged in")
		.action(
			action(async ({ json }) => {
				const devices = (await openDevices()).list();
				if (devices.length === 0 && !json) tell("No device is logged in. `pi-fleet web` prints a link.");
				const headings = ["ID", "DEVICE", "LOGGED IN", "LAST SEEN", "PUSH"];
				return { fields: { devices }, text: devices.length > 0 ? table(headings, devices.map(deviceRow)) : undefined };
			}),
		);

	command
		.command("revoke")
		.description("log a browser out, at once")
		.argument("[device]", "its id, the start of that, or its name")
		.option("--all", "every device, and every link that has not been used")
		.action(
			action<{ all?: boolean }>(async ({ args: [wanted], options: { all = false } }) => {
				if (all === (wanted !== undefined))
					throw usageError("Name one device, or give --all.", "`pi-fleet web devices` lists them.");
				const devices = await openDevices();
				const revoked = wanted === undefined ? devices.revokeAll() : [devices.revoke(wanted)];
				const lines = revoked.map(({ id, name }) => `Revoked ${id} (${oneLine(name)}).`);
				return { fields: { revoked }, text: lines.join("\n") || "No device was logged in." };
			}),
		);
}
