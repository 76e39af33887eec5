import { type Command, Option } from "commander";
import type { GcRequest, GcResult } from "../../protocol/api/gc.ts";
import { formatBytes } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { action } from "../action.ts";
import { tell } from "../output.ts";
import { table } from "../views/table.ts";
import { pastTime } from "./report.ts";

type Flags = Omit<GcRequest, "olderThanMs"> & { olderThan?: Date };

/** Workspaces get a row each, and the rest one row for each kind and result. */
function gcView({ items, bytes }: GcResult, { dryRun, allMachines }: Flags): string {
	const groups = Map.groupBy(items, ({ machine, kind, name, kept }) =>
		JSON.stringify([machine, kind, kept, kind === "workspace" && name]),
	);
	const rows = [...groups.values()].flatMap(([first, ...rest]) => {
		if (!first) return [];
		const size = formatBytes(rest.reduce((sum, item) => sum + item.bytes, first.bytes));
		const name = rest.length > 0 ? `${first.name} and ${rest.length} more` : first.name;
		const result = first.kept ? `kept: ${first.kept}` : dryRun ? "would be removed" : "removed";
		return [[...(allMachines ? [first.machine] : []), first.kind, name, size, result].map((cell) => oneLine(cell))];
	});
	const headings = [...(allMachines ? ["MACHINE"] : []), "KIND", "NAME", "SIZE", "RESULT"];
	const total = `${dryRun ? "Would free" : "Freed"} ${formatBytes(bytes)}.`;
	const summary = items.every(({ kept }) => kept) ? "Nothing to remove." : total;
	return rows.length > 0 ? `${table(headings, rows)}\n${summary}` : summary;
}

export function addGcCommand(program: Command): void {
	program
		.command("gc")
		.description("remove landed workspaces, unused caches and old patches, and never unpulled work")
		.option("-n, --dry-run", "only list what would go")
		.option("--older-than <time>", "the age from which saved patches and undo records go (default: 30d)", pastTime)
		.addOption(new Option("--machine <machine>", "on that machine instead of this one").conflicts("allMachines"))
		.option("--all-machines", "on every machine in the fleet")
		.action(
			action<Flags>(async ({ fleet, options }) => {
				const { olderThan, ...others } = options;
				const olderThanMs = olderThan && Math.max(0, Date.now() - olderThan.getTime());
				const result = await fleet.gc({ ...others, olderThanMs });
				for (const warning of result.warnings) tell(`Warning: ${warning}`);
				return { fields: result, text: gcView(result, options) };
			}),
		);
}
