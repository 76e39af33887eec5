const isObject = (value: unknown): value is Record<string, unknown> =>
	typeof value === "object" && value !== null && !Array.isArray(value);

/** Reads a string that holds an array or an object as JSON, also inside a code fence. Anything else is unchanged. */
function decoded(value: unknown): unknown {
	if (typeof value !== "string") return value;
	try {
		const parsed: unknown = JSON.parse(value.trim().replace(/^```(?:json)?|```$/g, ""));
		return typeof parsed === "object" ? parsed : value;
	} catch {
		return value;
	}
}

function itemsIn(value: unknown): unknown {
	const list = decoded(value);
	if (list === null || (typeof list === "string" && !list.trim())) return [];
	if (isObject(list)) return [list];
	if (!Array.isArray(list)) return list;
	// An item that opens like JSON and does not parse is left for Pi to refuse, since it may name an agent.
	return list.map(decoded).map((item) => (typeof item === "string" && !/^\s*\{/.test(item) ? { task: item } : item));
}

/**
 * Mends the ways in which models miswrite `tasks` and `chain`: the list or its items as JSON text, one item without
 * a list, or a bare task as an item. Pi validates the result.
 */
export function parseStringLists(call: unknown): unknown {
	if (!isObject(call)) return call;
	const lists = ["tasks", "chain"].filter((key) => call[key] !== undefined);
	return { ...call, ...Object.fromEntries(lists.map((key) => [key, itemsIn(call[key])])) };
}
