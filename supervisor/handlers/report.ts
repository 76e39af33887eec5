import type { JobEntry } from "../../protocol/api/report.ts";
import type { Context, HandlersOf } from "./context.ts";

export function reportHandlers({ fleet }: Context): HandlersOf<"jobs"> {
	function underWay(): JobEntry[] {
		return [...fleet.registry.running].flatMap((instance) => {
			const { usage } = instance.run?.state ?? {};
			const { id: instanceId, label } = instance.record;
			return usage ? { instanceId, label, task: usage.cause ?? fleet.promptsOf(instance).task ?? "", usage } : [];
		});
	}
	return { jobs: ({ since }) => [...fleet.jobLog.since(since), ...underWay()] };
}
