import type { Checkout } from "./checkout.ts";
import { nulTerminated } from "./paths.ts";

/** For each of `paths` that has the attribute, its value, or "set" or "unset". */
export async function readAttribute({ git, repository }: Checkout, name: string, paths: string[]) {
	const values = new Map<string, string>();
	if (!repository || paths.length === 0) return values;
	const records = await git.records(["check-attr", "-z", "--stdin", name], { input: nulTerminated(paths) });
	for (let at = 0; at < records.length; at += 3) {
		const [path = "", , value = ""] = records.slice(at, at + 3);
		if (value !== "unspecified") values.set(path, value);
	}
	return values;
}

/** The filter of each of `paths` that has one. */
export async function readFilters(checkout: Checkout, paths: string[]): Promise<Map<string, string>> {
	const values = await readAttribute(checkout, "filter", paths);
	return new Map([...values].filter(([, name]) => name !== "set" && name !== "unset"));
}
