import { existsSync, readdirSync, readFileSync, watch } from "node:fs";
import { join } from "node:path";
import { supervisorPidOf } from "../../demo/scratch-machine.ts";
import { identify, type ProcessId } from "../../system/process-table.ts";
import { signalProcess, waitForExit } from "../../system/process-tree.ts";
import { FOLDERS } from "./edits.ts";
import type { Machine } from "./testbed.ts";

export type Victim = "git" | "supervisor" | "supervisor and git";

export type KillPlan = {
	machine: Machine;
	victim: Victim;
	/** Whether to count file-system events in the checkout, which a pull is then writing, or in the state directory. */
	watching: "checkout" | "state";
	eventCount: number;
};

/** Reads one file for each child, because a scan of all processes would outlast the writing that is to be cut. */
function gitsOf({ pid }: ProcessId): ProcessId[] {
	const read = (path: string) => {
		try {
			return readFileSync(`/proc/${path}`, "utf8").trim();
		} catch {
			return "";
		}
	};
	const children = read(`${pid}/task/${pid}/children`).split(" ").filter(Boolean);
	return children.filter((child) => read(`${child}/comm`) === "git").flatMap((child) => identify(Number(child)) ?? []);
}

function foldersToWatch({ machine, watching }: KillPlan): string[] {
	if (watching === "checkout") return FOLDERS.map((folder) => join(machine.project, folder)).filter(existsSync);
	const areas = existsSync(machine.store) ? readdirSync(machine.store) : [];
	return [machine.stateDir, ...areas.map((area) => join(machine.store, area))];
}

/**
 * Sends SIGKILL at the planned event, and then calls `onKill` at once.
 * `disarm` resolves with the victim, if there was one, when the victim and any git that it orphaned have ended.
 */
export function armKill(plan: KillPlan, onKill: (victim: Victim) => void) {
	const supervisor = identify(supervisorPidOf(plan.machine.stateDir));
	let eventsLeft = plan.eventCount;
	let killed: { victim: Victim; ending: ProcessId[] } | undefined;

	function onEvent() {
		if (killed || --eventsLeft > 0) return;
		const gits = gitsOf(supervisor);
		const gitIsMissing = plan.victim === "git" && gits.length === 0;
		// A later event may find a git. If none is writing the checkout, the supervisor itself is.
		if (gitIsMissing && plan.watching === "state") return;
		const victim = gitIsMissing ? "supervisor" : plan.victim;
		const targets = { git: gits, supervisor: [supervisor], "supervisor and git": [supervisor, ...gits] }[victim];
		for (const id of targets) signalProcess(id, "SIGKILL");
		killed = { victim, ending: [...targets, ...gits] };
		onKill(victim);
	}

	const watchers = foldersToWatch(plan).map((folder) => watch(folder, onEvent).on("error", () => {}));
	return async function disarm(): Promise<Victim | undefined> {
		for (const watcher of watchers) watcher.close();
		if (killed) await waitForExit(killed.ending, 30_000);
		return killed?.victim;
	};
}
