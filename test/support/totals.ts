import { delegatingScript, taskOf } from "./pi-parent.ts";

/** As `delegatingScript`, and "steps N" takes exactly N requests, at $0.002 and 1,100 tokens each. */
export function steppingScript() {
	const taken = new Map();
	return (turn) => {
		const prompt = taskOf(turn) ?? turn.prompt;
		const steps = prompt.match(/^steps (\d+)/)?.[1];
		if (!steps) return delegatingScript(turn);
		taken.set(prompt, turn.toolResult === undefined ? 1 : taken.get(prompt) + 1);
		return taken.get(prompt) < Number(steps) ? turn.callTool("bash", { command: "true" }) : turn.reply(`took ${steps}`);
	};
}
