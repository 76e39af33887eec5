import { once } from "node:events";
import { styleText } from "node:util";
import type { FleetError } from "../protocol/errors.ts";
import { printable } from "../protocol/text.ts";

/** What a command has to say: `fields` for programs, and `text` for people. With `error`, the command fails. */
export type Report = { fields: object; text?: string; error?: FleetError };

type Style = Parameters<typeof styleText>[0];

/** Colour only where it is wanted: styleText minds NO_COLOR and pipes. */
export const paint = (style: Style, text: string): string => (process.stdout.isTTY ? styleText(style, text) : text);

/** JSON leaves these as they are, and a terminal would act on them. */
const C1_CONTROLS = /[\u007f-\u009f]/g;
export const safeJson = (json: string): string =>
	json.replace(C1_CONTROLS, (found) => `\\u00${found.charCodeAt(0).toString(16)}`);

/** Waits for a slow reader, so that a long stream is not held in memory. */
export async function write(text: string): Promise<void> {
	if (!process.stdout.write(text)) await once(process.stdout, "drain");
}

/** Progress and warnings, on stderr. */
export const tell = (text: string): void => void process.stderr.write(`${printable(text)}\n`);

export const tellError = ({ message, remedy }: FleetError): void => tell(`pi-fleet: ${message}\n${remedy}`);

export function asJson(type: string, { fields, error }: Report): object {
	if (!error) return { ok: true, type, ...fields };
	return { ok: false, type: "error", error: error.message, code: error.code, remedy: error.remedy, ...fields };
}

export async function print(type: string, report: Report, json: boolean): Promise<void> {
	if (report.error) process.exitCode = report.error.code === "bad_request" ? 2 : 1;
	if (json) return write(`${safeJson(JSON.stringify(asJson(type, report), undefined, 2))}\n`);
	if (report.text) await write(report.text.endsWith("\n") ? report.text : `${report.text}\n`);
	if (report.error) tellError(report.error);
}
