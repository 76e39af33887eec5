// Failed prompts follow their instance to its new machine, because `retry` can run them only there.
import type { Instance } from "../../protocol/instance.ts";
import type { Context, HandlersOf } from "../handlers/context.ts";
import type { Site } from "./site.ts";

export function failureHandlers({ fleet }: Context): HandlersOf<"failures" | "adoptFailures"> {
	const promptsOf = (address: string) => fleet.promptsOf(fleet.registry.find(address));
	return {
		async *failures({ instance }) {
			yield* promptsOf(instance).failuresToMove();
		},

		async adoptFailures({ instance }, _signal, failures) {
			for await (const failure of failures) promptsOf(instance).adoptFailure(failure);
			fleet.store.flush();
			return {};
		},
	};
}

/** Resolves false if they could not be copied, as to an older release. They then stay in view at the old address. */
export async function copyFailures(
	from: Site,
	id: string,
	to: Site,
	arrived: Instance,
	signal: AbortSignal,
): Promise<boolean> {
	try {
		const failures = from.endpoint.stream("failures", { instance: id }, signal);
		await to.endpoint.upload("adoptFailures", { instance: arrived.id }, failures, signal);
		return true;
	} catch {
		return false;
	}
}
