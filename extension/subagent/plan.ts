import { realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { type Catalog, type FoundRole, roleNamed } from "../../pi/roles/catalog.ts";
import { requireEnforceable } from "../../pi/roles/role.ts";
import { namesLike } from "../../pi/roles/search.ts";
import { refusal } from "../describe-failure.ts";
import type { ModelChoice, Models } from "./models.ts";
import type { Call, Item } from "./parameters.ts";

const MAX_TASKS = 8;
const MAX_STEPS = 32;
export const PREVIOUS = "{previous}";

export type Mode = "single" | "parallel" | "chain";
export type PlannedTask = ModelChoice & {
	role: FoundRole;
	task: string;
	cwd: string;
	isolate: boolean;
	machine?: string;
	context?: "fork";
};
export type CallPlan = { mode: Mode; tasks: PlannedTask[] };
export type Resources = { catalog: Catalog; models: Models; cwd: string; parentThinking: string };

/** Checks a whole call, so that nothing starts unless everything can. */
export function planCall(call: Call, { catalog, models, cwd, parentThinking }: Resources): CallPlan {
	const { mode, items } = itemsOf(call);
	if (call.background && mode === "chain")
		throw refusal("A chain cannot run in the background.", "Leave out background, or start each step when it is due.");
	const tasks = items.map((item, index) => {
		if (!item.task.trim()) throw refusal(`Task ${index + 1} is empty.`, "Say what the agent should do.");
		const role = findRole(catalog, item.agent || call.agent || "general");
		requireEnforceable(role);
		const directory = existingDirectory(cwd, item.cwd || call.cwd || ".");
		const machine = (item.machine || call.machine)?.trim() || undefined;
		const isolate = Boolean(machine || item.isolate || call.isolate || role.isolate);
		return {
			role,
			task: item.task,
			cwd: directory,
			isolate,
			machine,
			...contextOf(item.context || call.context),
			...models.choose(role, item, call, parentThinking),
		};
	});
	return { mode, tasks };
}

/** Some models fill in every optional field, so an empty one counts as absent. */
function itemsOf({ task, tasks = [], chain = [] }: Call): { mode: Mode; items: Item[] } {
	const modes = [
		{ mode: "single" as const, items: task ? [{ task }] : [] },
		{ mode: "parallel" as const, items: tasks },
		{ mode: "chain" as const, items: chain },
	];
	const [given, ...others] = modes.filter(({ items }) => items.length > 0);
	if (!given || others.length > 0) throw refusal("A call takes exactly one of task, tasks and chain.", "Give one.");
	if (tasks.length > MAX_TASKS) throw refusal(`A call takes at most ${MAX_TASKS} tasks.`, "Split it.");
	if (chain.length > MAX_STEPS) throw refusal(`A chain takes at most ${MAX_STEPS} steps.`, "Split it.");
	if (chain[0]?.task.includes(PREVIOUS)) {
		throw refusal(`The first step has no ${PREVIOUS}.`, "Write out what it needs to know.");
	}
	return given;
}

function contextOf(context = ""): Pick<PlannedTask, "context"> {
	if (context === "fork") return { context };
	if (context === "" || context === "fresh") return {};
	throw refusal(
		`"${context.slice(0, 40)}" is not a context.`,
		'Use "fork" or "fresh", and put what the agent needs to know in the task.',
	);
}

function findRole({ roles, warnings }: Catalog, name: string): FoundRole {
	const role = roleNamed(roles, name);
	if (role) return role;
	const unloaded = warnings.filter(({ code }) => code === "not_loaded").slice(0, 3);
	throw refusal(
		`There is no agent "${name}" in this agentScope.`,
		[
			`Choose from: ${namesLike(roles, name)}. agentScope "both" has the user's and the project's.`,
			...unloaded.map(({ file, problem }) => `${file}: ${problem}`),
		].join("\n"),
	);
}

function existingDirectory(base: string, path: string): string {
	const directory = resolve(base, path.replace(/^~(?=\/|$)/, homedir));
	if (statSync(directory, { throwIfNoEntry: false })?.isDirectory()) return realpathSync(directory);
	throw refusal(`${directory} is not a directory.`, "Give a cwd that exists, or leave it out.");
}
