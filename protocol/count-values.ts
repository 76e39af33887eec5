import { FleetError } from "./errors.ts";
import { MAX_MESSAGE_VALUES } from "./limits.ts";

/** By MessagePack's first byte: how many bytes follow it. For an array or a map, those before its members. */
// biome-ignore format: a table
const FIXED_BYTES: Record<number, number> = {
	192: 0, 194: 0, 195: 0, 202: 4, 203: 8,
	204: 1, 205: 2, 206: 4, 207: 8, 208: 1, 209: 2, 210: 4, 211: 8,
	220: 2, 221: 4, 222: 2, 223: 4,
};
/** For binary and text: how many bytes hold the length. */
const LENGTH_BYTES: Record<number, number> = { 196: 1, 197: 2, 198: 4, 217: 1, 218: 2, 219: 4 };

/** Whether MessagePack holds at most `max` values, all of them plain data. It builds none of them, as msgpackr would. */
export function hasAtMostValues(body: Buffer, max: number): boolean {
	if (body.length <= max) return true;
	for (let at = 0, count = 1; at < body.length; count++) {
		const size = bytesAfter(body, at);
		if (size === undefined || count > max) return false;
		at += 1 + size;
	}
	return true;
}

function bytesAfter(body: Buffer, at: number): number | undefined {
	const first = body.readUInt8(at);
	if (first < 0xa0 || first >= 0xe0) return 0;
	if (first < 0xc0) return first - 0xa0;
	// The one extension we write, which is `undefined`.
	if (first === 0xd4 && body[at + 1] === 0) return 2;
	const width = LENGTH_BYTES[first];
	return width ? width + body.readUIntBE(at + 1, width) : FIXED_BYTES[first];
}

/** The same for JSON text, which need not be valid. An empty array or object counts as two. */
export function hasAtMostJsonValues(json: string, max: number): boolean {
	if (json.length <= max) return true;
	let inString = false;
	for (let at = 0, count = 1; at < json.length; at++) {
		const character = json.charAt(at);
		if (character === "\\") at++;
		else if (character === '"') inString = !inString;
		else if (!inString && "[{,:".includes(character) && ++count > max) return false;
	}
	return true;
}

/** For JSON from outside, before it is parsed. `what` begins the error's sentence. */
export function refuseCrowdedJson(json: string, what: string): void {
	if (hasAtMostJsonValues(json, MAX_MESSAGE_VALUES)) return;
	throw new FleetError("too_large", `${what} is over the limit of ${MAX_MESSAGE_VALUES} values.`);
}
