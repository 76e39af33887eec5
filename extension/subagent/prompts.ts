import type { OutputContract, Role } from "../../pi/roles/role.ts";
import { describeContract } from "./contract.ts";
import type { Mode, PlannedTask } from "./plan.ts";

const DELEGATION = `# Delegated work

Another agent gave you one task. You cannot see its conversation, ask it questions or delegate further. It will read your final message and nothing else.

A good report puts the result first, then the evidence, then what is left open. It stands alone, gives exact paths, and leaves out the story of how you got there.`;

const STRICTNESS: Record<Role["strictness"], string> = {
	low: `- Scope: use your judgement, and follow a closely related lead if it serves the task.
- Evidence: say which claims you checked.
- Blockers: work around them where that is safe, and say what you assumed.`,
	medium: `- Scope: do the task as given. Mention other problems instead of fixing them.
- Evidence: back each claim that matters with a path, a line or a command's output, and mark guesses as guesses.
- Blockers: make a small assumption if you must, and state it. Otherwise stop and say what you need.`,
	high: `- Scope: do exactly the task, and touch nothing outside it.
- Evidence: state only what you verified, each with its path and line, or its command and output.
- Blockers: do not guess or work around one. Stop, and report what blocked you and what would clear it.`,
};

const CLASS_OVERLAYS: Record<NonNullable<Role["class"]>, string> = {
	research: "This is research. Change nothing. Report what you found and where, and what you looked for in vain.",
	review: "This is a review. Change nothing. Order findings by severity, each with its place and its consequence.",
	workflow: "This is a workflow. Take the steps in order, check each before the next, and report how each one went.",
	planning: "This is planning. Change nothing. Base each step on code you have read, and name the risks.",
	implementation:
		"This is implementation. Follow the code's conventions, check your change by running it, and list the files you changed.",
};

const FORKED =
	"The conversation above is that of the agent that sent you, and is only background. You are not that agent: do not carry on with its work or answer its user. Do the task below and nothing else.";

export function systemPromptFor(role: Role, isFork = false): string {
	const delegation = isFork
		? DELEGATION.replace("You cannot see its conversation,", "You have a copy of its conversation, but cannot")
		: DELEGATION;
	const layers = [delegation, STRICTNESS[role.strictness], role.class && CLASS_OVERLAYS[role.class], role.body];
	return layers.filter(Boolean).join("\n\n");
}

export type Position = { mode: Mode; index: number; count: number };

function describePosition({ mode, index, count }: Position, isolate: boolean): string {
	if (mode === "single") return "You are the only agent on this task.";
	if (mode === "parallel")
		return `Task ${index + 1} of ${count} in parallel.${isolate ? "" : " Other agents may be using the same files."}`;
	return `Step ${index + 1} of ${count} in a chain.${index + 1 < count ? " The next step works from your answer." : ""}`;
}

const describeCopy = (cwd: string): string =>
	`You start in a private copy of ${cwd}, without its ignored files. Where the task names a path there, use the same file in your copy, and report paths relative to it. Your changes go back as a patch, and the copy is then deleted.`;

/** The child's first message. Pi would act on a leading `/` and trim the end, so the task is at neither. */
export function packetFor(
	{ role, cwd, isolate, machine, context }: PlannedTask,
	position: Position,
	task: string,
): string {
	const owner = machine ? undefined : role.origin.package;
	return `## Specialist
${role.name}: ${role.description}${owner ? `\nPackage root: ${owner.root}` : ""}

## Execution Context
${isolate ? describeCopy(cwd) : `Working directory: ${cwd}`}
${describePosition(position, isolate)}${context === "fork" ? `\n${FORKED}` : ""}

## Response Expectations
${role.contract ? describeContract(role.contract) : "End with one self-contained report."}

## Assigned Task
<task>
${task}
</task>`;
}

const NEW_COPY =
	"You are in a new private copy of the files as they are now. Your earlier patch was applied to it if it still fitted, so look before you build on it.";

/** The first message of a finished child's next task. */
export const followUpPacket = (isolate: boolean, contract: OutputContract | undefined, task: string): string =>
	`## Follow-up
The agent that sent you has read your report, and asks for more.${isolate ? ` ${NEW_COPY}` : ""}

## Response Expectations
${contract ? describeContract(contract) : "End with one self-contained report."}

## Assigned Task
<task>
${task}
</task>`;
