import { FleetError } from "../protocol/errors.ts";
import type { Instance, Question } from "../protocol/instance.ts";
import { oneLine } from "../protocol/text.ts";

const questionsOf = ({ address, questions = [] }: Instance) => questions.map((question) => ({ address, question }));

/** `name` is an instance's label or id, or else the start of a question's id. A label never answers another instance. */
export function findQuestion(name: string, instances: Instance[]): { address: string; question: Question } {
	const asker = instances.find(
		({ id, address, machine, label }) =>
			name === address || name === `${machine}:${label}` || (address === id && name === label),
	);
	const matches = asker
		? questionsOf(asker)
		: instances.flatMap(questionsOf).filter(({ question }) => name !== "" && question.id.startsWith(name));
	const [found, another] = matches;
	if (found && !another) return found;
	const count = another ? "more than one" : "no";
	const quoted = `"${oneLine(name, 64)}"`;
	const ids = matches.map(({ question }) => `${question.id.slice(0, 8)} (${oneLine(question.title, 40)})`);
	throw new FleetError(
		"unknown_question",
		asker ? `${quoted} has ${count} open question.` : `There is ${count} open question ${quoted}.`,
		{ remedy: another && `Name one by its id: ${ids.join(", ")}.` },
	);
}
