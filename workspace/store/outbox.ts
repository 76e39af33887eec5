import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { FleetError } from "../../protocol/errors.ts";
import type { Checkout } from "../git/checkout.ts";
import { readText } from "../git/settings.ts";
import { inStore, keyOf, useObjects } from "./store.ts";

/** A workspace's outbox has the workspace's id. */
export const outboxKey = ({ root, repository }: Checkout): string => keyOf(root, repository?.objectFormat ?? "sha1");

const Borrowed = z.array(z.string());

/** Returns the object directory, and notes which others complete it, for the step that packs. */
export async function openOutbox(store: string, key: string, borrow: (string | undefined)[]): Promise<string> {
	const objects = await useObjects(inStore(store, "outboxes", key));
	const file = inStore(store, "outboxes", key, "borrowed.json");
	const text = JSON.stringify(borrow.filter(Boolean));
	if ((await readText(file)) !== text) await writeFileAtomic(file, text, { mode: 0o600, fsync: false });
	return objects;
}

/** Every object directory that a parcel's commits may lie in. */
export async function outboxObjects(store: string, key: string): Promise<string[]> {
	const outbox = inStore(store, "outboxes", key);
	const text = await readText(join(outbox, "borrowed.json"));
	if (!text) throw new FleetError("bad_transfer", "The snapshot is no longer on the sending machine.");
	return [join(outbox, "objects"), ...Borrowed.parse(JSON.parse(text))];
}
