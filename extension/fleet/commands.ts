import {
	type ExtensionAPI,
	type ExtensionCommandContext,
	hasTrustRequiringProjectResources,
} from "@earendil-works/pi-coding-agent";
import { keepModelAcrossHandoff } from "../handoff/model-choice.ts";
import { tell, warn } from "../warn.ts";
import { hearRpcAbort } from "./abort.ts";
import { askBeforeContinuingMoved } from "./moved.ts";

export type SlashInvocation = {
	pi: ExtensionAPI;
	ctx: ExtensionCommandContext;
	/** Aborts on `cancel`, on Pi's RPC `abort`, and when the session that the command started in ends. */
	signal: AbortSignal;
	cancel(): void;
	/** Pi found project resources at the session's start, and loaded them. */
	piDecidedToTrust: boolean;
};
export type Command = (args: string, invocation: SlashInvocation) => Promise<void>;
type Subcommand = { usage: string; description: string; load(): Promise<Command> };

const HANDOFF: Subcommand = {
	usage: "[--to <machine>] <goal>",
	description: "Continue in a new session, from a brief of this one",
	load: async () => (await import("../handoff/handoff.ts")).handoff,
};

const SUBCOMMANDS = new Map<string, Subcommand>(
	Object.entries({
		list: {
			usage: "",
			description: "Show the instances on every machine",
			load: async () => (await import("./list-instances.ts")).list,
		},
		clone: {
			usage: "[machine]",
			description: "Branch this conversation into a background instance",
			load: async () => (await import("./clone-and-move.ts")).clone,
		},
		move: {
			usage: "<machine>",
			description: "Send this conversation and its files to another machine",
			load: async () => (await import("./clone-and-move.ts")).move,
		},
		handoff: HANDOFF,
	}),
);

export function registerCommands(pi: ExtensionAPI): void {
	const session = new AbortController();
	let piDecidedToTrust = false;
	pi.on("session_shutdown", () => session.abort());
	keepModelAcrossHandoff(pi);
	askBeforeContinuingMoved(pi);

	async function run({ load }: Subcommand, args: string, ctx: ExtensionCommandContext): Promise<void> {
		const cancelled = new AbortController();
		const rpcAbort = ctx.mode === "rpc" ? hearRpcAbort() : undefined;
		const signal = AbortSignal.any([session.signal, cancelled.signal, ...(rpcAbort ? [rpcAbort.signal] : [])]);
		try {
			await (await load())(args.trim(), { pi, ctx, signal, cancel: () => cancelled.abort(), piDecidedToTrust });
		} catch (error) {
			if (signal.aborted && !session.signal.aborted) return tell(ctx, "Cancelled.");
			const text = (await import("../describe-failure.ts")).describeFailure(error);
			// A session that has ended has no UI left, but Pi reports what a command throws.
			if (session.signal.aborted || !ctx.hasUI) throw new Error(text);
			ctx.ui.notify(text, "error");
		} finally {
			rpcAbort?.stop();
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
			const subcommand = SUBCOMMANDS.get(name || "list");
			if (subcommand) return run(subcommand, args, ctx);
			const usages = [...SUBCOMMANDS].map(([known, { usage }]) => `/fleet ${known} ${usage}`.trim());
			ctx.ui.notify(`Usage: ${usages.join(" | ")}`, "error");
		},
	});

	// Pi would rename both commands of a clash, and only a started session can say whether there is one.
	pi.on("session_start", (_event, ctx) => {
		piDecidedToTrust = ctx.isProjectTrusted() && hasTrustRequiringProjectResources(ctx.cwd);
		if (pi.getCommands().some(({ name }) => /^handoff(:\d+)?$/.test(name))) {
			return warn(ctx, "/handoff belongs to another package. pi-fleet's is /fleet handoff.");
		}
		const { description } = HANDOFF;
		pi.registerCommand("handoff", { description, handler: (args, commandCtx) => run(HANDOFF, args, commandCtx) });
	});
}
