import { isUtf8 } from "node:buffer";
import type { Command } from "commander";
import type { MoveOptions } from "../../client/fleet-client.ts";
import type { Pulled, PullOptions } from "../../client/transfer.ts";
import type { DiffStat } from "../../protocol/pull.ts";
import { oneLine, plural, printable } from "../../protocol/text.ts";
import { action } from "../action.ts";
import { paint, tell, write } from "../output.ts";
import { columns } from "../views/table.ts";
import { create, type NewInstanceFlags, withInstanceOptions, withPlaceOptions } from "./new-instance.ts";

const LINE_COLOURS = { "+": "green", "-": "red", "@": "cyan" } as const;

export function statView({ files, fileCount, insertions, deletions }: DiffStat): string {
	const counts = (added: number, removed: number) => `${paint("green", `+${added}`)} ${paint("red", `-${removed}`)}`;
	const rows = files.map((file) => [
		oneLine(file.path),
		file.binary ? "binary" : counts(file.insertions, file.deletions),
	]);
	return [columns(rows), `${plural(fileCount, "file")} changed, ${counts(insertions, deletions)}`]
		.filter(Boolean)
		.join("\n");
}

export function pullView({ machine, root, branch, stat }: Pulled, undo = false): string {
	const where = oneLine(`${branch ? `the branch ${branch} of ` : ""}${root} on ${machine}`);
	if (undo) return `${stat.fileCount > 0 ? `${statView(stat)}\n` : ""}Undid the pull into ${where}.`;
	return stat.fileCount === 0 && !branch
		? `There is nothing new for ${where}.`
		: `${statView(stat)}\nPulled into ${where}.`;
}

/** A pipe gets the exact bytes, for `git apply`. A terminal gets text. */
async function printPatch(patch: AsyncIterable<Uint8Array>): Promise<void> {
	const { pipeline } = await import("node:stream/promises");
	if (!process.stdout.isTTY) return pipeline(patch, process.stdout, { end: false });
	const { splitLines } = await import("../../protocol/lines.ts");
	for await (const { bytes } of splitLines(patch as AsyncIterable<Buffer>)) {
		const line = printable(bytes.toString());
		const colour = LINE_COLOURS[line[0] as keyof typeof LINE_COLOURS];
		await write(`${colour ? paint(colour, line) : line}\n`);
	}
}

export function addTransferCommands(program: Command): void {
	withPlaceOptions(withInstanceOptions(program.command("move")))
		.description("carry on with an instance on another machine, with its uncommitted code")
		.argument("<instance>")
		.requiredOption("--to <machine>", "where to")
		.option("--now", "abort the turn instead of waiting for its end")
		.action(
			action<MoveOptions & NewInstanceFlags & { to: string }>((invocation) =>
				create(
					invocation,
					({ to, ...options }) => invocation.fleet.move(invocation.args[0] ?? "", to, options),
					"Moved. It is now",
				),
			),
		);

	program
		.command("diff")
		.description("show what an instance has changed in its copy of the files")
		.argument("<instance>")
		.option("--stat", "only list the files")
		.action(
			action<{ stat?: boolean }>(async ({ fleet, args: [instance = ""], options, json }) => {
				const { stat, notes, patch } = await fleet.diff(instance);
				for (const note of notes) tell(note);
				if (options.stat) return { fields: { stat, notes }, text: statView(stat) };
				if (!json) return void (await printPatch(patch));
				const bytes = Buffer.concat(await Array.fromAsync(patch));
				const encoding = isUtf8(bytes) ? "utf8" : "base64";
				return { fields: { stat, notes, encoding, patch: bytes.toString(encoding) } };
			}),
		);

	program
		.command("pull")
		.description("merge those changes into the checkout that was copied")
		.argument("<instance>")
		.option("--branch <name>", "make or update a branch of them instead, and leave the files alone")
		.option("--without-mine", "keep your own uncommitted edits out of that branch")
		.option("--again", "also bring back what was pulled earlier and is no longer there")
		.option("--undo", "take back the latest pull, and keep your edits since")
		.option("--into <dir>", "another folder on this machine to pull into")
		.action(
			action<PullOptions>(async ({ fleet, args: [instance = ""], options }) => {
				const pulled = await fleet.pull(instance, options);
				for (const note of pulled.notes) tell(note);
				return { fields: pulled, text: pullView(pulled, options.undo) };
			}),
		);
}
