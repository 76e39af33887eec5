import type { ExtensionAPI, ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import { keepModelAcrossHandoff } from "../handoff/model-choice.ts";
import { warn } from "../warn.ts";

/** `signal` aborts when the session that the command started in ends. */
export type Command = (
	args: string,
	pi: ExtensionAPI,
	ctx: ExtensionCommandContext,
	signal: AbortSignal,
) => Promise<void>;
type Subcommand = { usage: string; description: string; load(): Promise<Command> };

const HANDOFF: Subcommand = {
	usage: "<goal>",
	description: "Continue in a new session, from a brief of this one",
	load: async () => (await import("../handoff/command.ts")).handoff,
};

const SUBCOMMANDS = new Map([["handoff", HANDOFF]]);

export function registerCommands(pi: ExtensionAPI): void {
	const session = new AbortController();
	pi.on("session_shutdown", () => session.abort());
	keepModelAcrossHandoff(pi);

	async function run({ load }: Subcommand, args: string, ctx: ExtensionCommandContext): Promise<void> {
		try {
			await (await load())(args.trim(), pi, ctx, session.signal);
		} catch (error) {
			const text = (await import("../failure.ts")).describeFailure(error);
			// A session that has ended has no UI left, but Pi reports what a command throws.
			if (session.signal.aborted || !ctx.hasUI) throw new Error(text);
			ctx.ui.notify(text, "error");
		}
	}

	pi.registerCommand("fleet", {
		description: `pi-fleet: ${[...SUBCOMMANDS.keys()].join(", ")}`,
		getArgumentCompletions: (prefix) =>
			[...SUBCOMMANDS]
				.filter(([name]) => name.startsWith(prefix))
				.map(([name, { description }]) => ({ value: name, label: name, description })),
		async handler(line, ctx) {
			const [, name = "", args = ""] = line.trim().match(/^(\S*)(.*)$/s) ?? [];
			const subcommand = SUBCOMMANDS.get(name);
			if (subcommand) return run(subcommand, args, ctx);
			const usages = [...SUBCOMMANDS].map(([known, { usage }]) => `/fleet ${known} ${usage}`);
			ctx.ui.notify(`Usage: ${usages.join(" | ")}`, name ? "error" : "info");
		},
	});

	// Pi would rename both commands of a clash, and only a started session can say whether there is one.
	pi.on("session_start", (_event, ctx) => {
		if (pi.getCommands().some(({ name }) => /^handoff(:\d+)?$/.test(name))) {
			return warn(ctx, "/handoff belongs to another package. pi-fleet's is /fleet handoff.");
		}
		const { description } = HANDOFF;
		pi.registerCommand("handoff", { description, handler: (args, commandCtx) => run(HANDOFF, args, commandCtx) });
	});
}
