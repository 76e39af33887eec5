import { plural } from "../../../protocol/text.ts";
import type { Work } from "../link/use-request.ts";
import { toast } from "../parts/notices.tsx";
import { stored } from "./stored.ts";

export const draftFor = (address: string) => stored(`draft ${address}`, "");

/** Puts messages that never ran ahead of what is being typed. */
export function giveBack(address: string, texts: string[]): void {
	const draft = draftFor(address);
	draft.value = [...texts, draft.value].filter(Boolean).join("\n\n");
}

export const abortKeepingQueue =
	(instance: string): Work =>
	async (ask) => {
		const { dropped } = await ask("abort", { instance });
		if (dropped.length === 0) return;
		giveBack(instance, dropped);
		toast(`Aborted. The text of ${plural(dropped.length, "message")} that had not begun is back in the message box.`);
	};
