import type { Started } from "../../protocol/api/instances.ts";
import type { Instance } from "../../protocol/instance.ts";
import { oneLine } from "../../protocol/text.ts";

/** A copy of what a move left behind is allowed, since the other machine may be lost. But it must not pass for current. */
export function warningOfOldAddress(source: Pick<Instance, "label" | "moving" | "movedTo">, started: Started): Started {
	const place = source.movedTo ?? source.moving?.to;
	if (!place) return started;
	const note = `"${source.label}" ${source.movedTo ? "has left" : "is leaving"} for ${place}, so this copy lacks whatever it has done there.`;
	return { ...started, notes: [oneLine(note), ...started.notes] };
}
