// What the parent's model reads of a background subagent that has ended.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { BackgroundResult, BackgroundView } from "../../protocol/api/background.ts";
import { messageOf } from "../../protocol/errors.ts";
import { dollars, oneLine, printable } from "../../protocol/text.ts";
import { contractViolation } from "../subagent/contract.ts";
import { shortened } from "../subagent/long-answer.ts";
import { measure } from "../subagent/patch-collector.ts";
import { type CopyChanges, outcomeOf } from "../subagent/report.ts";
import type { Child } from "./children.ts";

const LOST: BackgroundResult = {
	status: "failed",
	text: "",
	error: "The supervisor has no record of it. Pi probably ended as it was being started, so that it never ran.",
	notes: [],
};
const LEFT_BEHIND =
	"It worked in the directory that this conversation had before it moved, so edits that it made after the move are not in your files.";

export function checkoutOf(directory: string): string {
	for (let at = directory; at !== dirname(at); at = dirname(at)) if (existsSync(join(at, ".git"))) return at;
	return directory;
}

async function changesOf(result: BackgroundResult, file: string | undefined, root: string): Promise<CopyChanges> {
	const notes = result.notes.slice(0, 24).map((note) => oneLine(note, 800));
	try {
		return { root, notes, problem: result.changes?.problem, patch: file ? await measure(file) : undefined };
	} catch (error) {
		return { root, notes, problem: `git cannot read its patch, ${file}: ${oneLine(messageOf(error), 400)}` };
	}
}

/** `cwd` is where the parent works now. */
export async function describeResult(child: Child, view: BackgroundView, cwd: string) {
	const { result = LOST, patchFile, isElsewhere, cost } = view;
	const { firstAnswer, text, check } = result;
	const root = checkoutOf(isElsewhere ? cwd : child.plan.cwd);
	const changes = result.changes && (await changesOf(result, patchFile, root));
	const isAnswered = result.status === "done";
	const violation = isAnswered && child.contract ? contractViolation(child.contract, text) : undefined;
	const faults = [
		violation && `Output contract failed: ${violation}.`,
		isAnswered && !text && "The child ended without an answer.",
		isAnswered && changes?.problem && "Its changes cannot be used.",
	].filter(Boolean);
	const status = faults.length > 0 ? "failed" : result.status;
	// A failed repair may be a mere apology, with all the work in the first answer.
	const answer =
		violation && firstAnswer && firstAnswer !== text
			? `${firstAnswer}\n\n[After being asked to repair that:]\n\n${text}`
			: text;
	const error = [result.error, ...faults].filter(Boolean).join(" ");
	const parts = [
		`## Background subagent ${child.name}: ${status}${cost > 0 ? ` (${dollars(cost)})` : ""}\nIts task: ${child.task}`,
		outcomeOf({ error, ...shortened(answer), changes, check }),
		...(changes ? [] : result.notes.map((note) => oneLine(note, 800))),
		isElsewhere && !child.plan.isolate && LEFT_BEHIND,
	];
	return { status, text: printable(parts.filter(Boolean).join("\n\n")) };
}
