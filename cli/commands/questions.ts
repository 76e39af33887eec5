import type { Command } from "commander";
import { type Answer, type Instance, isPaused, workInWords } from "../../protocol/instance.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import { action, usageError } from "../action.ts";
import { tell } from "../output.ts";
import { failureView, nameOf, outcomeOf, questionView } from "../views/instance.ts";
import { silenceOf } from "../views/job.ts";
import { age, type Column, fittedTable } from "../views/table.ts";
import { pauseViews } from "../views/totals.ts";

type AnswerFlags = { yes?: boolean; no?: boolean; cancel?: boolean };

const UNREAD_COLUMNS: Column<Instance>[] = [
	{ heading: "UNREAD", cell: (instance) => oneLine(nameOf(instance)), least: 16 },
	{ heading: "OUTCOME", cell: outcomeOf },
	{ heading: "AGE", cell: ({ lastOutcomeAt = "" }) => age(lastOutcomeAt), drop: 1 },
	{ heading: "WORK", cell: ({ work }) => workInWords(work), drop: 3 },
	{ heading: "TASK", cell: ({ lastTask = "" }) => oneLine(lastTask, 60), least: 10, drop: 2 },
	{ heading: "RESULT", cell: ({ lastError, lastAnswer = "" }) => oneLine(lastError ?? lastAnswer, 80), least: 12 },
];

function stallView(instance: Instance): string {
	const name = oneLine(nameOf(instance));
	return `${name} has been ${oneLine(silenceOf(instance))}\n  pi-fleet logs ${shellWord(name)} --tail 5`;
}

function answerFrom(value: string | undefined, { yes, no, cancel }: AnswerFlags): Answer {
	const [answer, another] = [
		value !== undefined && { value },
		yes && { confirmed: true },
		no && { confirmed: false },
		cancel && { cancelled: true as const },
	].filter((given) => typeof given === "object");
	if (!answer || another) throw usageError("Give exactly one of a value, --yes, --no and --cancel.");
	return answer;
}

export function addQuestionCommands(program: Command): void {
	program
		.command("inbox")
		.description(
			"show the questions that wait for an answer, silent runs, and the failures and outcomes that nobody has read",
		)
		.action(
			action(async ({ fleet, json }) => {
				const { instances, warnings } = await fleet.list({ allMachines: true });
				for (const warning of warnings) tell(`Warning: ${warning}`);
				const questions = instances.flatMap((instance) => instance.questions ?? []);
				const unread = instances.filter((instance) => instance.unread);
				const sections = instances.flatMap((one) =>
					(one.questions ?? []).map((question) => questionView(question, nameOf(one))),
				);
				const paused = instances.filter(isPaused);
				sections.push(...pauseViews(paused, nameOf));
				const failures = instances.flatMap((one) =>
					(one.failures ?? []).map((failure) => ({ ...failure, instance: nameOf(one) })),
				);
				const stalled = instances.filter((instance) => silenceOf(instance));
				sections.push(...stalled.map(stallView));
				sections.push(...instances.flatMap((one) => (one.failures ?? []).map((failure) => failureView(failure, one))));
				if (unread.length > 0) sections.push(fittedTable(UNREAD_COLUMNS, unread));
				if (sections.length === 0 && !json) tell("Nothing needs you.");
				return { fields: { questions, unread, failures, stalled, paused }, text: sections.join("\n\n") };
			}),
		);

	program
		.command("answer")
		.description("answer a question from the inbox")
		.argument("<id>", "the question's id, the start of it, or an instance with one open question")
		.argument("[value]", "the text, or the option to select")
		.option("--yes", "confirm")
		.option("--no", "decline")
		.option("--cancel", "dismiss the question")
		.action(
			action<AnswerFlags>(async ({ fleet, args: [id = "", value], options }) => {
				const question = await fleet.answer(id, answerFrom(value, options));
				return { fields: { question }, text: `Answered: ${oneLine(question.title)}` };
			}),
		);
}
