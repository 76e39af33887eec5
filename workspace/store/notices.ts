// A rollback may happen with nobody there to tell, so its notice waits here for the next command.
// Every command loads this file, so it imports nothing of ours.
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";

const noticesIn = (store: string): string => join(store, "notices");

export async function leaveNotice(store: string, message: string): Promise<void> {
	await mkdir(noticesIn(store), { recursive: true, mode: 0o700 });
	await writeFile(join(noticesIn(store), `${Date.now()}-${crypto.randomUUID()}`), message, { mode: 0o600 });
}

/** Returns the waiting notices, oldest first, and forgets them. */
export function takeNotices(store: string): string[] {
	const names = existsSync(noticesIn(store)) ? readdirSync(noticesIn(store)).sort() : [];
	return names.flatMap((name) => {
		const file = join(noticesIn(store), name);
		try {
			const message = readFileSync(file, "utf8");
			rmSync(file);
			return message;
		} catch {
			// Another command took it first, and tells it.
			return [];
		}
	});
}
