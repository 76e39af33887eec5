import type { Command } from "commander";
import type { Answer } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";
import { action, usageError } from "../action.ts";
import { tell } from "../output.ts";
import { nameOf, outcomeOf, questionView } from "../views/instance.ts";
import { age, table } from "../views/table.ts";

type AnswerFlags = { yes?: boolean; no?: boolean; cancel?: boolean };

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
		.description("show the questions that wait for an answer, and the outcomes that nobody has read")
		.action(
			action(async ({ fleet, json }) => {
				const { instances, warnings } = await fleet.list({ allMachines: true });
				for (const warning of warnings) tell(`Warning: ${warning}`);
				const questions = instances.flatMap((instance) => instance.questions ?? []);
				const unread = instances.filter((instance) => instance.unread);
				const sections = instances.flatMap((one) =>
					(one.questions ?? []).map((question) => questionView(question, nameOf(one))),
				);
				const rows = unread.map((one) => [
					oneLine(nameOf(one)),
					outcomeOf(one),
					age(one.lastOutcomeAt ?? ""),
					oneLine(one.lastError ?? "", 80),
				]);
				if (rows.length > 0) sections.push(table(["UNREAD", "OUTCOME", "AGE", ""], rows));
				if (sections.length === 0 && !json) tell("Nothing needs you.");
				return { fields: { questions, unread }, text: sections.join("\n\n") };
			}),
		);

	program
		.command("answer")
		.description("answer a question from the inbox")
		.argument("<id>", "the question's id, or the start of it")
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
