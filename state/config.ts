import { isUtf8 } from "node:buffer";
import { existsSync, readFileSync } from "node:fs";
import * as z from "zod";
import { explain, FleetError, messageOf } from "../protocol/errors.ts";
import { parseJson } from "../protocol/lines.ts";
import { oneLine } from "../protocol/text.ts";
import { DEFAULT_TRANSFER_LIMIT_BYTES } from "../protocol/workspace.ts";
import { findMistake, repeatedNames } from "./json-mistakes.ts";

const Config = z.object({
	sleepAfterSeconds: z.number().nonnegative().default(1800),
	warmSpares: z.int().min(0).max(16).default(1),
	maxRunning: z.int().positive().default(64),
	maxChildren: z.int().nonnegative().default(16),
	maxDepth: z.int().nonnegative().default(3),
	tags: z.array(z.string().min(1)).default([]),
	maxTransferBytes: z.int().positive().default(DEFAULT_TRANSFER_LIMIT_BYTES),
	sandbox: z.boolean().default(false),
	envCommand: z.string().optional(),
	notifyCommand: z.string().optional(),
	stallAfterSeconds: z.number().nonnegative().default(0),
});
export type Config = z.infer<typeof Config>;

const SETTINGS = Object.keys(Config.shape);
const KNOWN = `The settings are ${SETTINGS.join(", ")}.`;

function readConfigBytes(path: string): Buffer {
	try {
		return existsSync(path) ? readFileSync(path) : Buffer.alloc(0);
	} catch (error) {
		throw new FleetError("bad_config", `${path} cannot be read: ${messageOf(error)}.`);
	}
}

function readConfigText(path: string): string {
	const bytes = readConfigBytes(path);
	// In UTF-16, every ASCII character has a zero byte.
	if (bytes.includes(0) || !isUtf8(bytes)) {
		const problem = bytes.includes(0) ? "is saved as UTF-16" : "is not saved as UTF-8";
		throw new FleetError("bad_config", `${path} ${problem}.`, { remedy: "Save it again as UTF-8." });
	}
	const text = new TextDecoder().decode(bytes);
	return text.trim() ? text.trimEnd() : "{}";
}

function parseConfig(path: string, text: string): Config {
	const value = parseJson(text);
	if (value === undefined) {
		const { line, cause } = findMistake(text);
		throw new FleetError("bad_config", `${path} is not valid JSON. On line ${line}, ${cause}.`);
	}
	const parsed = Config.safeParse(value);
	if (parsed.success) return parsed.data;
	throw new FleetError("bad_config", `${path} is invalid: ${explain(parsed.error)}. ${KNOWN}`);
}

/** Ignores a setting that it does not know, so that one meant for a later release stops no running process. */
export const readConfig = (path: string): Config => parseConfig(path, readConfigText(path));

/** What `readConfig` ignores in the file, for a person to read. Throws as `readConfig` does. */
export function configWarnings(path: string): string[] {
	const text = readConfigText(path);
	parseConfig(path, text);
	const unknown = Object.keys(JSON.parse(text)).filter((name) => !SETTINGS.includes(name));
	const quoted = (names: string[]) => names.map((name) => `"${oneLine(name, 64)}"`).join(", ");
	const repeated = repeatedNames(text);
	return [
		...(unknown.length > 0 ? [`${path} has ${quoted(unknown)}, which this release ignores. ${KNOWN}`] : []),
		...(repeated.length > 0 ? [`${path} sets ${quoted(repeated)} more than once, and only the last counts.`] : []),
	];
}
