// Pi's components pass escape sequences through, so everything that they are given comes through here first.
import { stripVTControlCharacters } from "node:util";
import { printable } from "../../../protocol/text.ts";

function mapStrings(value: unknown, change: (text: string) => string): unknown {
	if (typeof value === "string") return change(value);
	if (Array.isArray(value)) return value.map((item) => mapStrings(item, change));
	if (typeof value !== "object" || value === null) return value;
	return Object.fromEntries(Object.entries(value).map(([key, item]) => [change(key), mapStrings(item, change)]));
}

/** A copy of a JSON value in which control characters are spelt out. */
export const withControlsEscaped = <T>(value: T): T => mapStrings(value, printable) as T;

/** As `withControlsEscaped`, for the output of programs, where colours and progress bars are ordinary and would only be noise. */
export const plain = <T>(value: T): T =>
	mapStrings(value, (text) => printable(stripVTControlCharacters(text).replace(/\r+\n?/g, "\n"))) as T;
