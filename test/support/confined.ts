import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { git, makeRepository } from "./git.ts";
import { findServer } from "./radius-processes.ts";
import { scratchDir } from "./scratch-dir.ts";

export const HAS_BUBBLEWRAP = findServer("bwrap") !== undefined;

export function startProject({ project }, files = { file: "1\n" }) {
	makeRepository(project, files);
	git(project, "config", "user.name", "Me");
	git(project, "config", "user.email", "me@example.com");
	return project;
}

/** What the instance's bash tool prints for `command`. */
export const run = async ({ client }, address, command) =>
	(await client.prompt(address, `run: ${command}`)).text.replace(/^ran: /, "");

/** A command that prints "confined" or "free", by whether it can read a secret in the home of `fleet`. */
export const probeOf = (fleet) =>
	`if cat ${fleet.write(".ssh/id_ed25519", "secret")} >/dev/null 2>&1; then echo free; else echo confined; fi`;

/** A web server that notes each path. On 127.0.0.2 it is reached through the sandbox's proxy, as a remote host is. */
export async function startServer(address = "127.0.0.1") {
	const asked = [];
	const server = createServer((request, response) => response.end(`served ${asked.push(request.url)}`));
	await once(server.listen(0, address), "listening");
	onTestFinished(() => void server.close().closeAllConnections());
	return { asked, host: `${address}:${server.address().port}` };
}

/** A PATH with all that pi-fleet needs but bubblewrap. */
export function pathWithoutBubblewrap() {
	const folder = scratchDir();
	for (const name of ["git", "sh", "bash", "grep", "cat"]) symlinkSync(`/usr/bin/${name}`, join(folder, name));
	return `${folder}:${dirname(process.execPath)}`;
}
