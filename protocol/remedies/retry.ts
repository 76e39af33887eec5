import { type Instance, isOverBudget, wakesOnUse } from "../instance.ts";
import { oneLine, shellWord } from "../text.ts";

/** A prompt starts such an instance by itself, or waits for its restart. One that is falling asleep is woken afterwards. */
export const takesPrompts = ({ status, reason, restartAt }: Instance): boolean =>
	["online", "starting"].includes(status) ||
	Boolean(restartAt) ||
	wakesOnUse({ status: status === "stopping" ? "stopped" : status, reason });

/** `name` is the instance's address. It first resumes an instance that would refuse the prompt. */
export function retryCommand(instance: Instance, name: string, id: string): string {
	const address = shellWord(oneLine(name));
	const retry = `pi-fleet retry ${address} ${shellWord(oneLine(id.slice(0, 8)))}`;
	if (isOverBudget(instance)) return `pi-fleet resume ${address} --budget +1 && ${retry}`;
	return takesPrompts(instance) ? retry : `pi-fleet resume ${address} && ${retry}`;
}
