import { setTimeout as sleep } from "node:timers/promises";
import type { Script } from "./scripted-model.ts";

export const PROMPTS = {
	slowJob: "Run ./slow-tests.sh and tell me the result in one sentence.",
	whatNow: "In one sentence: what were you doing, and did you see it finish?",
	chain:
		"Use a subagent chain, scout then planner, to plan a --shout flag for greet.sh. Reply with the plan in one sentence.",
	handoff: "/handoff Say in one sentence what is left to do. Change nothing.",
	edit: "Make greet.sh say Howdy instead of Hello. Reply in one sentence.",
	checked: "Make farewell.sh say goodbye to the name in its first argument. Reply in one sentence.",
};

const RECON = [
	"Files Retrieved\ngreet.sh:1-2",
	'Key Code\n`echo "Hello, $1"`',
	"Architecture\nOne script.",
	"Start Here\ngreet.sh",
];
const CHAIN = [
	{ agent: "scout", task: "Find where the greeting is printed." },
	{ agent: "planner", task: "Plan a --shout flag, given: {previous}" },
];
const PLAN = "Parse --shout in greet.sh, and pipe the greeting through `tr a-z A-Z`.";

/** What the model says in the demo when no real one is chosen. */
export const demoScript: Script = async (turn) => {
	const { prompt, toolResult } = turn;
	const step = (tool: string, args: object, answer: string) =>
		toolResult === undefined ? turn.callTool(tool, args) : turn.reply(answer);
	await sleep(100);
	if (turn.toolNames.length === 0)
		turn.reply(`Goal: add --shout to greet.sh.\nDecisions: ${PLAN}\nNext steps: make that change.`);
	else if (prompt.includes("Say in one sentence what is left"))
		turn.reply("The --shout flag is planned, and still has to be written.");
	else if (prompt.includes("Plan a --shout flag, given")) turn.reply(PLAN);
	else if (prompt.includes("Find where the greeting")) turn.reply(RECON.map((section) => `## ${section}`).join("\n"));
	else if (prompt === PROMPTS.slowJob)
		step("bash", { command: "./slow-tests.sh" }, `The run ended with "${toolResult?.trim()}".`);
	else if (prompt === PROMPTS.whatNow) turn.reply("I had started the slow tests, and was copied before they finished.");
	else if (prompt === PROMPTS.chain)
		step("subagent", { chain: CHAIN }, toolResult?.includes(PLAN) ? PLAN : `The chain failed: ${toolResult}`);
	else if (prompt === PROMPTS.edit)
		step("edit", { path: "greet.sh", edits: [{ oldText: "Hello", newText: "Howdy" }] }, "greet.sh now says Howdy.");
	else if (prompt === PROMPTS.checked) step("write", { path: "farewell.sh", content: "echo Goodbye\n" }, "Done.");
	else if (prompt.startsWith("The check"))
		step("write", { path: "farewell.sh", content: 'echo "Goodbye, $1"\n' }, "I had left out the name. It is fixed.");
	else turn.fail(400, "The demo's script has no answer to this.");
};
