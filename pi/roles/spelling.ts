import * as z from "zod";

/** Makes `outputFormat`, `output_format` and `Output-Format` the same word. */
export const fold = (word: string): string => word.toLowerCase().replace(/[\s_-]/g, "");

/** The entry of `known` that `word` is a spelling of. */
export const spelledAs = <Known extends string>(word: string, known: readonly Known[]): Known | undefined =>
	known.find((name) => name === word) ?? known.find((name) => fold(name) === fold(word));

/** Whether one letter that is added, left out, replaced or swapped with the next turns `typed` into `word`. */
export function isTypoOf(typed: string, word: string): boolean {
	const at = [...`${typed} `].findIndex((letter, index) => letter !== word[index]);
	const [a, b] = [typed.slice(at), word.slice(at)];
	const swapped = `${a.charAt(1)}${a.charAt(0)}${a.slice(2)}`;
	return typed !== word && (a.slice(1) === b || a === b.slice(1) || a.slice(1) === b.slice(1) || swapped === b);
}

export const oneOf = <const Known extends readonly [string, ...string[]]>(known: Known) =>
	z.preprocess((value) => (typeof value === "string" ? (spelledAs(value, known) ?? value) : value), z.enum(known));

/** An array, or a string with commas. */
export const List = z.preprocess(
	(value) => (typeof value === "string" ? value.split(",").filter((item) => item.trim()) : value),
	z.array(z.string().trim().min(1)),
);

/** Gives an object's keys the spelling in `known` before `schema` sees it. Two spellings of one key are an error. */
export const anySpelling = <Schema extends z.ZodObject>(schema: Schema) =>
	z.preprocess((value, context) => {
		if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
		const fields = new Map<string, unknown>();
		for (const [key, field] of Object.entries(value)) {
			const name = spelledAs(key, Object.keys(schema.shape)) ?? key;
			if (fields.has(name)) context.addIssue({ code: "custom", path: [name], message: "is given twice" });
			fields.set(name, field);
		}
		return Object.fromEntries(fields);
	}, schema);
