// What the model is told about a sync, and about work that could not land.
import type { FleetError } from "../../protocol/errors.ts";
import type { Instance } from "../../protocol/instance.ts";
import type { ChangeResult } from "../../protocol/land.ts";
import { oneLine } from "../../protocol/text.ts";
import { CONFLICT_MARKER } from "../../workspace/merge/merge-trees.ts";
import { CONFLICT_LIST } from "../../workspace/sync/conflicts.ts";

const MAX_LISTED = 30;
/** Starts a repair's first line. The task follows, so that `list` and a later landing still know it. */
const REPAIR_PREFIX = "Repair before landing: ";

function listed(items: string[], count = items.length): string {
	const lines = items.slice(0, MAX_LISTED).map((item) => `- ${oneLine(item, 200)}`);
	return [...lines, ...(count > lines.length ? [`- and ${count - lines.length} more`] : [])].join("\n");
}

export function syncNote({ commits = [], stat, branch }: ChangeResult): string {
	const paths = stat.files.map(({ path }) => path);
	return [
		`pi-fleet synced this workspace with ${oneLine(branch ?? "HEAD")} of the original checkout. Your work is now on top of it.`,
		commits.length > 0 && `New commits:\n${listed(commits.map(({ subject }) => subject).reverse())}`,
		paths.length > 0 &&
			`These files changed, so read them again before you edit them:\n${listed(paths, stat.fileCount)}`,
	]
		.filter(Boolean)
		.join("\n\n");
}

const SLASH_COMMAND = /^\/[\w:-]+(\s.*)?$/;

/** What the instance was asked to do, whatever repairs have followed. A slash command would describe no commit. */
export const taskOf = ({ task, label }: Instance): string =>
	task?.replace(REPAIR_PREFIX, "").trim().replace(SLASH_COMMAND, "") || `Add the work of ${label}`;

const HOW_TO_RESOLVE = `Each conflict starts at a line "${CONFLICT_MARKER}". Keep what both sides meant, and remove the markers. A file without markers is binary, or one side deleted it: it is as you had it, and \`git show HEAD:PATH\` shows the other side's. ${CONFLICT_LIST} at the repository's root then lists such files: delete it once they are right. No merge or rebase is in progress, so only edit the files.`;

const HOW_TO_REWORD =
	"The message is made of your own commits' messages, or of the task if you have made no commit. Commit your work, or reword your commits, so that the hook accepts it.";

/** `failure` is why the work did not land, if that was tried. */
export function repairPrompt(instance: Instance, { conflicts = [] }: ChangeResult, failure?: FleetError): string {
	const isConflict = conflicts.length > 0 || failure?.code === "land_conflict";
	const unsynced =
		"This workspace now has that branch's commits. It may also have uncommitted edits of the user's, which do not land.";
	return [
		`${REPAIR_PREFIX}${taskOf(instance)}`,
		failure && `Your work could not be put on the user's branch. ${failure.message}`,
		conflicts.length > 0 && `The branch's new commits conflict with your work in:\n${listed(conflicts)}`,
		failure?.code === "message_refused" && HOW_TO_REWORD,
		isConflict ? HOW_TO_RESOLVE : `${unsynced} Repair the cause here, and do not weaken the tests.`,
	]
		.filter(Boolean)
		.join("\n\n");
}
