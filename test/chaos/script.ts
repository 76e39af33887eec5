import { setTimeout as sleep } from "node:timers/promises";
import type { Script } from "../../demo/scripted-model.ts";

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
export const writesFile = (token: string): boolean => ["write", "ask"].includes(kindOf(token));
export const answerTo = (token: string): string => `done ${token}`;

/** Adds to `heard` each prompt that begins a run. */
export function scriptFor(heard: string[]): Script {
	return async (turn) => {
		const token = turn.prompt;
		if (turn.toolResult !== undefined) return turn.reply(answerTo(token));
		heard.push(token);
		const command = COMMANDS[kindOf(token)]?.(token);
		if (command) return turn.callTool("bash", { command });
		if (kindOf(token) === "fail") return turn.fail(400, "Refused by the script.");
		turn.say(answerTo(token));
		if (kindOf(token) === "slow") await sleep(1_000);
		turn.finish();
	};
}
