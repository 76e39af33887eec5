// What a parent's session holds about its background subagents. Pi keeps these entries through compaction.
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { OutputContract } from "../../pi/roles/role.ts";
import type { BackgroundPlan } from "../../protocol/api/background.ts";

export const CONTROL_TOOL = "subagent_control";

/** Written before the supervisor is asked, so that no child runs which the session does not know. */
export const STARTED = "pi-fleet.subagent-started";
/** The message that holds results. It is the only proof that they were delivered. */
export const RESULTS = "pi-fleet.subagent-results";
/** The supervisor knows that these tasks are over, or they are not this conversation's. */
export const CLOSED = "pi-fleet.subagent-closed";

export type StartedChild = {
	version: 1;
	/** A follow-up is a new task under the same name, which starts from this plan. */
	plan: Omit<BackgroundPlan, "packet">;
	/** The first line of the task. */
	task: string;
	contract?: OutputContract;
	sessionId: string;
	/** The setting, as it was when the child was started. */
	maxWakes: number;
};
export type NewChild = Pick<StartedChild, "task" | "contract"> & {
	plan: Omit<BackgroundPlan, "id" | "name"> & { name?: string };
	isFork?: boolean;
};
export type ResultsDetails = {
	version: 1;
	results: { id: string; status: string }[];
	/** The message started a run. */
	woke: boolean;
};
export type ClosedTasks = { version: 1; ids: string[]; isForeign?: boolean };

export const isStarted = (entry: SessionEntry): boolean => entry.type === "custom" && entry.customType === STARTED;
