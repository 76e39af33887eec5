import { setTimeout as sleep } from "node:timers/promises";
import type { Script } from "../../demo/scripted-model.ts";
import type { Turn } from "../../demo/scripted-turn.ts";

// A prompt is a token such as "write-17": its kind, and a number that makes it unique.

const append = (token: string) => `echo ${token} >> ${token}.txt`;

const COMMANDS: Record<string, (token: string) => string> = {
	write: append,
	ask: (token) => `${append(token)} # guarded ${token}`,
	linger: () => "sleep 600 > /dev/null 2>&1 &",
	// The shell reads a line from the job, so the job has left the shell's group before the shell exits.
	escape: () => "read -r _ < <(env -u PI_FLEET_TAGS setsid sh -c 'echo; exec sleep 600 > /dev/null' 2> /dev/null)",
};

export const kindOf = (token: string): string => token.split("-")[0] ?? "";
export const writesFile = (token: string): boolean => ["write", "ask", "until"].includes(kindOf(token));
export const answerTo = (token: string): string => `done ${token}`;

/** The prompt that a request is about. Later messages of the same job are pi-fleet's own. */
export const tokenOf = (turn: Turn): string => turn.textsOf("user").findLast((text) => /^[a-z]+-\d+$/.test(text)) ?? "";

/** A "quota" is refused until pi-fleet, after its wait, tells the model to continue. */
export const isRateLimited = (turn: Turn): boolean =>
	kindOf(tokenOf(turn)) === "quota" && turn.prompt === tokenOf(turn);

/** The request is the first to hold a background subagent's result, so it may be one that no prompt asked for. */
export const readsResult = (turn: Turn): boolean => turn.prompt.startsWith("## Background subagent");

/** An "until" passes once the model has written its file. A check takes a moment, so that faults meet it, and logs a pass. */
export function checkFor(token: string): string | undefined {
	const condition = { until: `test -e ${token}.txt`, quota: "true" }[kindOf(token)];
	return condition && `sleep 0.4; ${condition} && echo ${token} >> "$WITNESS_LOG.passed"`;
}

/** Adds to `heard` each prompt that begins a run, and each round that a failed check begins. */
export function scriptFor(heard: string[]): Script {
	return async (turn) => {
		const token = tokenOf(turn);
		if (turn.prompt.endsWith("</task>")) return sleep(1_000).then(() => turn.reply("The child's answer."));
		if (turn.toolResult !== undefined) return turn.reply(answerTo(token));
		const round = turn.prompt.match(/^The check .* (in round \d+)/)?.[1];
		if (round) heard.push(`${token} ${round}`);
		if (round) return turn.callTool("bash", { command: append(token) });
		if (turn.prompt !== token) return turn.reply(answerTo(token));
		// Pi itself repeats a request that was limited, with the prompt in it once.
		const isRetry = kindOf(token) === "quota" && heard.includes(token) && turn.body.split(`"${token}"`).length === 2;
		if (!isRetry) heard.push(token);
		if (isRateLimited(turn)) return turn.rateLimit(1);
		const machine = /[0-2]$/.test(token) ? "box" : undefined;
		if (kindOf(token) === "delegate") return turn.callTool("subagent", { background: true, machine, task: token });
		const command = COMMANDS[kindOf(token)]?.(token);
		if (command) return turn.callTool("bash", { command });
		if (kindOf(token) === "fail") return turn.fail(400, "Refused by the script.");
		turn.say(answerTo(token));
		if (kindOf(token) === "slow") await sleep(1_000);
		turn.finish();
	};
}
