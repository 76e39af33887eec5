// Turns the tasks of a call into background subagents.
import { relative } from "node:path";
import { roleArguments } from "../../pi/roles/role.ts";
import { DELEGATION_TOOLS } from "../../pi/roles/tools.ts";
import type { BackgroundPlan } from "../../protocol/api/background.ts";
import { firstLine } from "../../protocol/text.ts";
import { below } from "../../workspace/git/checkout.ts";
import { refusal } from "../describe-failure.ts";
import type { CallPlan, PlannedTask } from "../subagent/plan.ts";
import { packetFor } from "../subagent/prompts.ts";
import type { ChildSpec } from "../subagent/runner.ts";
import type { Child } from "./children.ts";
import type { NewChild } from "./entries.ts";
import { checkoutOf } from "./result-text.ts";

export function childrenOf(
	{ mode, tasks }: CallPlan,
	specFor: (task: PlannedTask) => ChildSpec,
	timeoutSeconds: number,
): NewChild[] {
	return tasks.map((task, index) => {
		const { cwd, child, trustFlags, isolate, machine } = specFor(task);
		const { model, role, prompt, contract, check, extensions, sandbox } = child;
		const outside = isolate && extensions.find((file) => below(checkoutOf(cwd), file) === undefined);
		if (outside)
			throw refusal(
				`The child extension ${outside} is outside ${checkoutOf(cwd)}, which is what would be copied.`,
				"Give a cwd inside the project, or run the task without isolate and machine.",
			);
		const limited = { ...role, tools: role.tools, deniedTools: [...role.deniedTools, ...DELEGATION_TOOLS] };
		const plan = {
			...{ cwd, isolate, sandbox, machine, model, check },
			thinking: child.thinking as BackgroundPlan["thinking"],
			// The line break keeps Pi from taking the prompt for the name of a file.
			args: [...roleArguments(limited, `${prompt}\n`), ...trustFlags],
			subagent: { agent: task.role.name, contract, extensions: extensions.map((file) => relative(cwd, file)) },
			packet: packetFor(task, { mode, index, count: tasks.length }, task.task),
			timeoutSeconds: timeoutSeconds || undefined,
		};
		return { plan, task: firstLine(task.task), contract: task.role.contract, isFork: task.context === "fork" };
	});
}

export const announceStart = (children: Child[]): string =>
	[
		"Started in the background:",
		...children.map(({ name, task }) => `- ${name}: ${task}`),
		"Each result will arrive by itself, also after you have ended your turn. subagent_control steers, waits and stops.",
	].join("\n");
