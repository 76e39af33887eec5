// The commands that views offer. Each works when it is pasted into a shell.
import { type Instance, isOverBudget, type Question, wakesOnUse } from "../../protocol/instance.ts";
import { oneLine, printable, shellWord } from "../../protocol/text.ts";

/** A prompt starts such an instance by itself, or waits for its restart. */
export const takesPrompts = (instance: Instance): boolean =>
	instance.status === "online" || instance.status === "starting" || Boolean(instance.restartAt) || wakesOnUse(instance);

/** `name` is the instance's address. It first resumes an instance that would refuse the prompt. */
export function retryCommand(instance: Instance, name: string, id: string): string {
	const address = shellWord(oneLine(name));
	const retry = `pi-fleet retry ${address} ${shellWord(oneLine(id.slice(0, 8)))}`;
	if (isOverBudget(instance)) return `pi-fleet resume ${address} --budget +1 && ${retry}`;
	return takesPrompts(instance) ? retry : `pi-fleet resume ${address} && ${retry}`;
}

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
