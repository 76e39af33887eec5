import { readFile } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";

const MachineRecord = z.looseObject({
	id: z.string(),
	createdAt: z.string(),
	lastSeenAt: z.string().optional(),
	label: z.string().optional(),
});
export type MachineRecord = z.infer<typeof MachineRecord>;

const machineFile = (stateDir: string) => join(stateDir, "machine.json");

/** A missing or damaged file costs only a new presence id, so both read as undefined. */
export async function readMachine(stateDir: string): Promise<MachineRecord | undefined> {
	try {
		return MachineRecord.parse(JSON.parse(await readFile(machineFile(stateDir), "utf8")));
	} catch {
		return undefined;
	}
}

/** Records the id that radius has just assigned, keeping the other fields. */
export async function recordRegistration(stateDir: string, id: string): Promise<void> {
	const now = new Date().toISOString();
	const record = { formatVersion: 1, createdAt: now, ...(await readMachine(stateDir)), id, lastSeenAt: now };
	await writeFileAtomic(machineFile(stateDir), `${JSON.stringify(record, null, 2)}\n`, { mode: 0o600 });
}
