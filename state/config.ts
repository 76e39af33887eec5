import * as z from "zod";
import { explain, FleetError, messageOf } from "../protocol/errors.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES } from "../protocol/workspace.ts";
import { readText } from "../system/files.ts";

const Config = z.strictObject({
	sleepAfterSeconds: z.number().nonnegative().default(1800),
	warmSpares: z.int().min(0).max(16).default(1),
	maxRunning: z.int().positive().default(64),
	maxTransferBytes: z.int().positive().default(DEFAULT_TRANSFER_LIMIT_BYTES),
	envCommand: z.string().optional(),
	notifyCommand: z.string().optional(),
});
export type Config = z.infer<typeof Config>;

export function readConfig(path: string): Config {
	let value: unknown;
	try {
		value = JSON.parse(readText(path)?.trim() || "{}");
	} catch (error) {
		throw new FleetError("bad_config", `${path} is not valid JSON: ${messageOf(error)}`);
	}
	const parsed = Config.safeParse(value);
	if (parsed.success) return parsed.data;
	const settings = Object.keys(Config.shape).join(", ");
	throw new FleetError("bad_config", `${path} is invalid: ${explain(parsed.error)}. The settings are ${settings}.`);
}
