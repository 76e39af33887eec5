import { Packr } from "msgpackr/pack";
import { Unpackr } from "msgpackr/unpack";
import * as z from "zod";
import { Failure } from "../protocol/errors.ts";
import { oneLine } from "../protocol/text.ts";

/** Its text comes from another machine and ends up in a terminal. */
export const Refused = z.object({
	type: z.literal("refused"),
	failure: Failure.transform(({ code, message, remedy }) => ({
		code: oneLine(code, 64),
		message: oneLine(message, 300),
		remedy: oneLine(remedy, 300),
	})),
});

const packr = new Packr({ useRecords: false, variableMapSize: true });
const unpackr = new Unpackr({ useRecords: false, mapsAsObjects: true, structuredClone: false });

export const encode = (value: unknown): Buffer => packr.encode(value);

/** Throws for a malformed frame. Returns undefined for a type that only a later release knows. */
export function decode<Frame>(schema: z.ZodType<Frame>, bytes: Uint8Array): Frame | undefined {
	const { data, error } = schema.safeParse(unpackr.decode(bytes));
	if (error && !error.issues.every(({ path }) => path.join() === "type")) throw error;
	return data;
}
