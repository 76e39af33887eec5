import { setTimeout as sleep } from "node:timers/promises";
import type { Script } from "../../demo/scripted-model.ts";
import type { Turn } from "../../demo/scripted-turn.ts";

// A prompt is a token such as "write-17": its kind, and a number that makes it unique.

const append = (token: string) => `echo ${token} >> ${token}.txt`;

/** A ticket's edit is several files, so that a change which stops halfway shows. Each holds the token. */
export const filesOfEdit = (token: string): string[] => ["", "a/", "b/", "c/"].map((dir) => `${dir}${token}.txt`);
export const editCommand = (token: string): string =>
	`mkdir -p a b c; for file in ${filesOfEdit(token).join(" ")}; do echo ${token} >> $file; done`;
/** Fails until the model has written the edit's last file. */
export const repairCheck = (token: string): string =>
	`test -s ${filesOfEdit(token).at(-1)} || { echo Needs ${token}; exit 1; }`;
/** The candidates of a try get one prompt, and each makes an edit of its own. */
export const candidateEdit = (instanceId: string): string => `edit-${instanceId}`;

const BRIEF = "The brief of the earlier session.";
/** Every kind of prompt is its token alone, but for a handoff, whose goal is the token. */
export const textOf = (token: string): string => (kindOf(token) === "handoff" ? `/handoff ${token}` : token);
/** The token that a user message is, or that it hands off to with the whole brief. */
export const tokenIn = (text: string): string | undefined =>
	text.match(/^[a-z]+-\d+$/)?.[0] ?? (text.includes(BRIEF) ? text.match(/\n(handoff-\d+)$/)?.[1] : undefined);

/** The prompts whose subagent's own answer has reached the model in this request. */
export const childAnswersIn = (turn: Turn): string[] => turn.body.match(/(?<=The child's answer to )\w+-\d+/g) ?? [];

const COMMANDS: Record<string, (token: string) => string> = {
	write: append,
	edit: editCommand,
	try: () => editCommand(candidateEdit("$PI_FLEET_INSTANCE")),
	ask: (token) => `${append(token)} # guarded ${token}`,
	linger: () => "sleep 600 > /dev/null 2>&1 &",
	// The shell reads a line from the job, so the job has left the shell's group before the shell exits.
	escape: () => "read -r _ < <(env -u PI_FLEET_TAGS setsid sh -c 'echo; exec sleep 600 > /dev/null' 2> /dev/null)",
};

/** Where a foreground subagent runs. A machine may be its parent's own, or one that the parent cannot drive. */
const PLACES = [{}, { isolate: true }, { machine: "box" }, { machine: "laptop" }, { machine: "auto" }];
const placeOf = (token: string) => PLACES[Number(token.split("-")[1]) % PLACES.length];

export const kindOf = (token: string): string => token.split("-")[0] ?? "";
export const writesFile = (token: string): boolean => ["write", "ask", "until"].includes(kindOf(token));
export const answerTo = (token: string): string => `done ${token}`;

/** The prompt that a request is about. Later messages of the same job are pi-fleet's own. */
export const tokenOf = (turn: Turn): string => turn.textsOf("user").map(tokenIn).findLast(Boolean) ?? "";

/** A "quota" is refused until pi-fleet, after its wait, tells the model to continue. */
export const isRateLimited = (turn: Turn): boolean =>
	kindOf(tokenOf(turn)) === "quota" && turn.prompt === tokenOf(turn);

/** The request is the first to hold a background subagent's result, so it may be one that no prompt asked for. */
export const readsResult = (turn: Turn): boolean => turn.prompt.startsWith("## Background subagent");

/** An "until" passes once the model has written its file. A check takes a moment, so that faults meet it, and logs a pass. */
export function checkFor(token: string): string | undefined {
	// A kill can end the shell after it has made the file and before it has written to it.
	const condition = { until: `test -s ${token}.txt`, quota: "true" }[kindOf(token)];
	return condition && `sleep 0.4; ${condition} && echo ${token} >> "$WITNESS_LOG.passed"`;
}

/** Adds to `heard` each prompt that begins a run, and each round that a failed check begins. */
export function scriptFor(heard: string[]): Script {
	return async (turn) => {
		const token = tokenOf(turn);
		if (turn.system.startsWith("You write handoff briefs")) return turn.reply(BRIEF);
		const task = turn.textsOf("user")[0]?.match(/<task>\n(\S+)\n<\/task>$/)?.[1];
		// A background child whose Pi died is told so, and is shown its task again.
		const isFirstTelling = turn.prompt.endsWith("</task>") && !turn.prompt.startsWith("Your run was cut off");
		if (task && isFirstTelling) heard.push(`the task of ${task}`);
		if (task) return sleep(1_000).then(() => turn.reply(`The child's answer to ${task}.`));
		if (turn.toolResult !== undefined) return turn.reply(answerTo(token));
		const repair = turn.prompt.match(/^Repair before landing: .*Needs (repair-\d+)/s)?.[1];
		// A landing asks again after a repair that was cut off, so this edit can be repeated.
		if (repair) return turn.callTool("bash", { command: editCommand(repair).replace(">>", ">") });
		const round = turn.prompt.match(/^The check .* (in round \d+)/)?.[1];
		if (round) heard.push(`${token} ${round}`);
		if (round) return turn.callTool("bash", { command: append(token) });
		if (tokenIn(turn.prompt) !== token) return turn.reply(answerTo(token));
		// Pi itself repeats a request that was limited, with the prompt in it once.
		const isRetry = kindOf(token) === "quota" && heard.includes(token) && turn.body.split(`"${token}"`).length === 2;
		if (!isRetry && kindOf(token) !== "try") heard.push(token);
		if (isRateLimited(turn)) return turn.rateLimit(1);
		const machine = /[0-2]$/.test(token) ? "box" : undefined;
		if (kindOf(token) === "delegate") return turn.callTool("subagent", { background: true, machine, task: token });
		if (kindOf(token) === "consult") return turn.callTool("subagent", { ...placeOf(token), task: token });
		const command = COMMANDS[kindOf(token)]?.(token);
		if (command) return turn.callTool("bash", { command });
		if (kindOf(token) === "fail") return turn.fail(400, "Refused by the script.");
		turn.say(answerTo(token));
		if (kindOf(token) === "slow") await sleep(1_000);
		turn.finish();
	};
}
