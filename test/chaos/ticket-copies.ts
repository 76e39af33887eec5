// The steps of a ticket that carry bytes between the user and the instance. Each returns whether the ticket can go on.
import { hash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { FleetError, messageOf } from "../../protocol/errors.ts";
import { writeFiles } from "../support/git.ts";
import type { Ticket, TicketScene } from "./ticket.ts";
import { nextNumber } from "./user.ts";

const COPIED_FILES = ["one.bin", "two.bin", "three.bin"];
const COPIED_BYTES = 300_000;

const digestsIn = (dir: string) =>
	COPIED_FILES.map((name) => join(dir, name)).map((file) =>
		existsSync(file) ? hash("sha1", readFileSync(file)) : undefined,
	);

/** Copies ignored files into the workspace and back. `scratch` is a new folder for the two ends at the user's. */
export async function putAndGet(scene: TicketScene, ticket: Ticket, scratch: string): Promise<boolean> {
	const [user, folder, { instance }] = [scene.user(), `copies/${nextNumber()}`, ticket];
	const [source, there, back] = [join(scratch, "sent"), join(instance.cwd, folder), join(scratch, "back")];
	async function copy(action: string, target: string, request: (address: string) => Promise<unknown>) {
		const succeeded = (await scene.writing(target, () => user.askOf(instance, action, request))) !== undefined;
		const [sent, arrived] = [digestsIn(source) as string[], digestsIn(target)];
		if (ticket.isThere()) scene.ledger.copies.push({ about: `${action} to ${target}`, succeeded, sent, arrived });
		return succeeded;
	}

	writeFiles(source, Object.fromEntries(COPIED_FILES.map((name) => [name, randomBytes(COPIED_BYTES)])));
	if (!ticket.isThere()) return false;
	writeFiles(instance.cwd, { "copies/.keep": "" });
	const succeeded =
		(await copy("put", there, (address) => user.client.put(address, source, folder))) &&
		(await copy("get", back, (address) => user.client.get(address, folder, back)));
	if (succeeded) for (const dir of [scratch, there]) rmSync(dir, { recursive: true, force: true });
	return ticket.isThere();
}

/** Downloads a file from a server on the instance's machine, through a forwarded port. A sandbox has no such port. */
export async function download(scene: TicketScene, ticket: Ticket): Promise<boolean> {
	if (ticket.instance.sandbox) return true;
	const [user, file] = [scene.user(), randomBytes(COPIED_BYTES)];
	const server = createServer((_request, response) => response.end(file));
	await once(server.listen(0, "127.0.0.1"), "listening");
	const arrived = await user.askOf(ticket.instance, "forward", async (address) => {
		const { localPort, close } = await user.client.forward(address, (server.address() as AddressInfo).port, {
			localPort: 0,
		});
		return fetch(`http://127.0.0.1:${localPort}`)
			.then(async (response) => hash("sha1", Buffer.from(await response.arrayBuffer())))
			.catch((error) => Promise.reject(new FleetError("disconnected", messageOf(error))))
			.finally(close);
	});
	server.close().closeAllConnections();
	const about = `forward from ${ticket.instance.label}`;
	scene.ledger.copies.push({ about, succeeded: arrived !== undefined, sent: [hash("sha1", file)], arrived: [arrived] });
	return ticket.isThere();
}
