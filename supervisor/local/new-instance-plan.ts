import type { NewSession } from "../../pi/session/write.ts";
import type { InstanceSpec } from "../../protocol/instance-spec.ts";
import type { MovedJob } from "../../protocol/job.ts";
import type { Note } from "../../protocol/workspace.ts";
import type { InstanceRecord } from "../../state/record.ts";

type Inherited = "parent" | "childCosts" | "cost" | "tokens" | "workspace" | "originMachine";
export type NewInstancePlan = Partial<Pick<InstanceRecord, Inherited>> & {
	spec: InstanceSpec;
	args: string[];
	session: NewSession;
	/** Used, or something like it, when the client asked for no label. */
	suggestedLabel?: string;
	notes?: string[];
	job?: MovedJob;
	/** For a workspace that was made for this instance. */
	copy?: { notes: Note[]; keepsPushTarget: boolean };
};
