import type { Instance, Outcome } from "../../protocol/instance.ts";
import type { InstanceSpec } from "../../protocol/instance-spec.ts";
import type { CheckOptions } from "../check-options.ts";
import type { ConversationUpdate } from "../follow.ts";
import type { FleetReport } from "../report.ts";
import type { Diff } from "../transfer.ts";

type Started = Promise<Instance & { notes: string[] }>;
type Start = Omit<InstanceSpec, "thinking"> & { label?: string; worktree?: boolean };

/** The part of the SDK that `try`, `compare` and `keep` are made from. */
export type Fleet = {
	spawn(options: Start & { on?: string; cwd?: string; args?: string[] }): Started;
	clone(instance: string, options: Start & { to?: string }): Started;
	submit(instance: string, text: string, options: CheckOptions): Promise<unknown>;
	prompt(instance: string, text: string, options: { signal?: AbortSignal }): Promise<Outcome>;
	list(options: { allMachines: true }): Promise<{ instances: Instance[]; warnings: string[] }>;
	report(options: { since: Date }): Promise<FleetReport>;
	diff(instance: string, options?: { signal?: AbortSignal }): Promise<Diff>;
	conversation(instance: string, options: { peek: true }): AsyncIterable<ConversationUpdate>;
	remove(instance: string, options: { force: true }): Promise<Instance & { patch?: string; kept?: string }>;
};

/** In the order of their labels. The warnings name machines that may have more. */
export async function findCandidates(fleet: Fleet, name: string) {
	const { instances, warnings } = await fleet.list({ allMachines: true });
	const found = instances.filter(({ candidateOf, movedTo }) => candidateOf === name && !movedTo);
	return { instances: found.sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true })), warnings };
}
