import type { Command } from "commander";
import type { Landing, LandOptions, Synced, SyncOptions } from "../../client/land.ts";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine, plural } from "../../protocol/text.ts";
import { action, usageError } from "../action.ts";
import { tell } from "../output.ts";
import { chooseTargets } from "../targets.ts";
import { showingProgress } from "../views/progress.ts";
import { table } from "../views/table.ts";
import { statView } from "./transfer.ts";

const FAILURES: Record<string, string> = {
	land_conflict: "conflict",
	check_failed: "check failed",
	hook_failed: "hook failed",
	message_refused: "hook failed",
	uncommitted_edits: "your edits",
	untrusted_work: "needs --trust",
	instance_busy: "busy",
	work_discarded: "discarded",
};

function landingRow(landing: Landing): string[] {
	const name = oneLine(landing.instance);
	if (landing.status === "failed") {
		const { code, message } = landing.error;
		return [name, FAILURES[code] ?? "failed", "-", oneLine(message.split("\n")[0] ?? "", 100)];
	}
	const { commits, stat, check, repairs, removed, branch = "" } = landing;
	const last = commits.at(-1);
	const details = [
		last ? oneLine(last.subject, 60) : `${oneLine(branch)} has all of its work`,
		commits.length > 1 && plural(commits.length, "commit"),
		last && `${plural(stat.fileCount, "file")} +${stat.insertions} -${stat.deletions}`,
		check && "check passed",
		repairs > 0 && plural(repairs, "repair"),
		removed && "removed",
	];
	return [name, last ? "landed" : "nothing new", last?.id.slice(0, 7) ?? "-", details.filter(Boolean).join("; ")];
}

/** With one instance, its own error, so that a program can match the code. */
function errorOf(landings: Landing[]): FleetError | undefined {
	const failed = landings.flatMap((landing) => (landing.status === "failed" ? landing : []));
	const [first] = failed;
	if (!first || landings.length === 1) return first && FleetError.fromFailure(first.error);
	const causes = failed.map(({ instance, error }) => `${oneLine(instance)}: ${error.message}`);
	// Each remedy is about one instance, and others may have changed the branch.
	const remedy = failed.map(({ instance, error }) => `For ${oneLine(instance)}: ${error.remedy}`).join("\n");
	return new FleetError("some_failed", [`${failed.length} of ${landings.length} did not land.`, ...causes].join("\n"), {
		remedy,
	});
}

function syncView({ commits, stat, branch, conflicts, repairs }: Synced): string {
	const source = oneLine(branch ?? "HEAD");
	if (commits.length === 0 && stat.fileCount === 0)
		return `It is up to date with ${source}.${repairs > 0 ? " The instance resolved its conflicts." : ""}`;
	return [
		...commits.map(({ id, subject }) => `${id.slice(0, 7)} ${oneLine(subject)}`),
		statView(stat),
		`Synced with ${source}.${conflicts.length > 0 ? ` The instance resolved ${oneLine(conflicts.join(", "), 500)}.` : ""}`,
	].join("\n");
}

export function addLandCommands(program: Command): void {
	program
		.command("sync")
		.description("bring the checkout's new commits into an instance's copy, under its work")
		.argument("<instance>")
		.option("--fix", "have the instance resolve a conflict")
		.action(
			action<SyncOptions>(async ({ fleet, args: [instance = ""], options }) => {
				const synced = await showingProgress((onProgress) => fleet.sync(instance, { ...options, onProgress }));
				for (const note of synced.notes) tell(note);
				return { fields: synced, text: syncView(synced) };
			}),
		);

	program
		.command("land")
		.description("commit each instance's work on the checkout's current branch, if it passes the check")
		.argument("[instance...]")
		.option("--children", "every instance with a copy that the calling agent started")
		.option("--check [command]", "what the merged result must pass (default: the git setting pi-fleet.check)")
		.option("-m, --message <message>", "the commit message (default: from its commits, else its task)")
		.option("--keep-commits", "keep the instance's own commits, instead of making one")
		.option("--fix", "send a conflict or a failed check back to the instance, up to three times")
		.option("--rm", "remove each instance whose work has landed")
		.option("--trust", "run the check and your hooks on a worker's code without a sandbox")
		.action(
			action<LandOptions & { children?: boolean }>(async ({ fleet, args, options: { children, ...options } }) => {
				for (const name of ["check", "message"] as const)
					if (`${options[name]}`.trim() === "") throw usageError(`--${name} is empty.`);
				if (Boolean(children) === args.length > 0) throw usageError("Name one or more instances, or pass --children.");
				const { addresses } = await chooseTargets(fleet, args, { children }, ({ origin }) => origin !== undefined);
				const results = await showingProgress((onProgress) => fleet.land(addresses, { ...options, onProgress }));
				for (const landing of results)
					for (const note of "notes" in landing ? landing.notes : []) tell(`${oneLine(landing.instance)}: ${note}`);
				const text = table(["INSTANCE", "RESULT", "COMMIT", "DETAILS"], results.map(landingRow));
				return { fields: { results }, text, error: errorOf(results) };
			}),
		);
}
