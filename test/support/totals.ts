import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Condition } from "../../protocol/condition.ts";
import { isReached } from "../../protocol/totals.ts";
import { delegatingScript, taskOf } from "./pi-parent.ts";
import { listenOnLoopback } from "./radius-proxies.ts";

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

export const isPausedAtCap = ({ awaitsAllowance, totals }) => awaitsAllowance && totals.some(isReached);

/** Collects the fleet's notifications. */
export async function hearNotifications(fleet) {
	const heard = [];
	const changed = new Condition();
	const webhook = createServer(async (request, response) => {
		heard.push(await json(request));
		response.end();
		changed.notify();
	});
	const { url } = await listenOnLoopback(webhook);
	fleet.configure({ notifyCommand: `node -e 'fetch("${url}", { method: "POST", body: fs.readFileSync(0) })'` });
	const of = (kind) => heard.filter(({ event }) => event === kind);
	return { of, until: (kind, count) => changed.until(() => of(kind).length >= count) };
}
