// The commands that views offer. Each works when it is pasted into a shell.
import type { Question } from "../../protocol/instance.ts";
import { oneLine, printable, shellWord } from "../../protocol/text.ts";

/** An extension may colour an option or break its line, and the answer must still equal it. */
function optionWord(option: string): string {
	if (printable(option) === option && !/[\n\t]/.test(option)) return shellWord(option);
	const escaped = (text: string) => Buffer.from(text).toString("hex").replace(/../g, "\\x$&");
	return `$'${option.replace(/[^ -~]|['\\]/gu, escaped)}'`;
}

/** One command for each possible answer. */
export function answerCommands({ id, method, options }: Question): string[] {
	const choices = options?.map((option) => `${option.startsWith("-") ? "-- " : ""}${optionWord(option)}`);
	const answers = method === "confirm" ? ["--yes", "--no"] : (choices ?? ["'YOUR TEXT'"]);
	return [...answers, "--cancel"].map((answer) => `pi-fleet answer ${shellWord(oneLine(id.slice(0, 8)))} ${answer}`);
}
