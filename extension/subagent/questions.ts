import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import pLimit from "p-limit";
import { DIALOG_STATUS } from "../../pi/guard-protocol.ts";
import type { DialogRequest } from "../../protocol/api/tasks.ts";
import { anySignal, unlessAborted } from "../../protocol/condition.ts";
import type { Answer } from "../../protocol/instance.ts";
import { oneLine, printable } from "../../protocol/text.ts";

const CANCELLED = { cancelled: true } as const;

/** Shows children's questions as the parent's own dialogs: in its terminal, or in the inbox of an instance. */
export class ChildQuestions {
	/** Pi's terminal has room for one dialog. */
	readonly #oneAtATime = pLimit(1);

	/** Never rejects. When `taskEnded` aborts, the dialog closes and counts as cancelled. */
	ask(request: DialogRequest, agent: string, ctx: ExtensionContext, taskEnded: AbortSignal): Promise<Answer> {
		const signal = anySignal([
			taskEnded,
			...(request.timeout ? [AbortSignal.timeout(Math.ceil(request.timeout))] : []),
		]);
		const show = async () => {
			if (signal.aborted) return CANCELLED;
			ctx.ui.setStatus(DIALOG_STATUS.name + request.id, undefined);
			try {
				return await unlessAborted(showDialog(request, agent, ctx, signal), signal);
			} finally {
				if (signal.aborted) ctx.ui.setStatus(DIALOG_STATUS.withdraw + request.id, undefined);
			}
		};
		return (ctx.mode === "tui" ? this.#oneAtATime(show) : show()).catch(() => CANCELLED);
	}
}

async function showDialog(
	request: DialogRequest,
	agent: string,
	{ ui }: ExtensionContext,
	signal: AbortSignal,
): Promise<Answer> {
	const title = `Subagent ${oneLine(agent)}: ${printable(request.title)}`;
	const options = { signal, timeout: request.timeout };
	const typed = (value: string | undefined) => (value === undefined ? CANCELLED : { value });
	switch (request.method) {
		case "confirm":
			return { confirmed: await ui.confirm(title, printable(request.message ?? ""), options) };
		case "select": {
			const shown = (request.options ?? []).map((option) => printable(option));
			const chosen = await ui.select(title, shown, options);
			return typed(chosen === undefined ? undefined : request.options?.[shown.indexOf(chosen)]);
		}
		case "input":
			return typed(await ui.input(title, undefined, options));
		case "editor":
			return typed(await ui.editor(title, printable(request.prefill ?? "")));
	}
}
