import type { Filter } from "../../protocol/api/listing.ts";
import type { Instance } from "../../protocol/instance.ts";

const isWithin = (folder: string, path: string): boolean => `${path}/`.startsWith(folder.replace(/\/?$/, "/"));

function matchesLabel(pattern: string, label: string): boolean {
	const [first = "", ...parts] = pattern.split("*");
	const last = parts.pop();
	if (last === undefined) return label === first;
	let from = first.length;
	for (const part of parts) {
		const found = label.indexOf(part, from);
		if (found < 0) return false;
		from = found + part.length;
	}
	return label.startsWith(first) && label.slice(from).endsWith(last);
}

/** An instance belongs to a repository on the machine `here` if it works in it, or in a copy of it on any machine. */
export function passes({ repository, label }: Filter, instance: Instance, here: string): boolean {
	const place = instance.origin ?? `${instance.machine}:${instance.cwd}`;
	return (
		(label === undefined || matchesLabel(label, instance.label)) &&
		(repository === undefined || isWithin(`${here}:${repository}`, place))
	);
}
