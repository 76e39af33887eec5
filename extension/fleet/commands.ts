import {
	type ExtensionAPI,
	type ExtensionCommandContext,
	hasTrustRequiringProjectResources,
} from "@earendil-works/pi-coding-agent";
import { anySignal } from "../../protocol/condition.ts";
import type { LoadBackground } from "../background/background.ts";
import { keepModelAcrossHandoff } from "../handoff/model-choice.ts";
import { late } from "../late.ts";
import { tell, warn } from "../warn.ts";
import { hearRpcAbort } from "./abort.ts";
import type { Command } from "./invocation.ts";
import { askBeforeContinuingMoved } from "./moved.ts";

type Subcommand = { usage: string; description: string; load(): Promise<Command> };

const HANDOFF: Subcommand = {
	usage: "[--to <machine>] <goal>",
	description: "Continue in a new session, from a brief of this one",
	load: async () => (await (await late()).handoff()).handoff,
};

/** Without a subcommand, it offers the running subagents, or else lists the fleet. */
const MENU: Subcommand = {
	usage: "",
	description: "",
	load: async () => (await (await late()).subagentCommands()).menu,
};

const SUBCOMMANDS = new Map<string, Subcommand>(
	Object.entries({
		list: {
			usage: "",
			description: "Show the instances on every machine",
			load: async () => (await (await late()).listInstances()).list,
		},
		clone: {
			usage: "[machine]",
			description: "Branch this conversation into a background instance",
			load: async () => (await (await late()).cloneAndMove()).clone,
		},
		move: {
			usage: "<machine>",
			description: "Send this conversation and its files to another machine",
			load: async () => (await (await late()).cloneAndMove()).move,
		},
		handoff: HANDOFF,
		open: {
			usage: "[subagent]",
			description: "Watch a background subagent live",
			load: async () => (await (await late()).subagentCommands()).open,
		},
		steer: {
			usage: "[subagent] <message>",
			description: "Correct a background subagent",
			load: async () => (await (await late()).subagentCommands()).steer,
		},
		stop: {
			usage: "[subagent]",
			description: "Stop a background subagent",
			load: async () => (await (await late()).subagentCommands()).stop,
		},
	}),
);

export function registerCommands(pi: ExtensionAPI, background: LoadBackground): void {
	const session = new AbortController();
	let piDecidedToTrust = false;
	pi.on("session_shutdown", () => session.abort());
	keepModelAcrossHandoff(pi);
	askBeforeContinuingMoved(pi);

	async function run({ load }: Subcommand, args: string, ctx: ExtensionCommandContext): Promise<void> {
		const cancelled = new AbortController();
		const rpcAbort = ctx.mode === "rpc" ? hearRpcAbort() : undefined;
		const signal = anySignal([session.signal, cancelled.signal, rpcAbort?.signal]);
		try {
			await (await load())(args.trim(), {
				pi,
				ctx,
				signal,
				cancel: () => cancelled.abort(),
				piDecidedToTrust,
				background,
			});
		} catch (error) {
			if (signal.aborted && !session.signal.aborted) return tell(ctx, "Cancelled.");
			const text = (await (await late()).failures()).describeFailure(error);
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
			const subcommand = name ? SUBCOMMANDS.get(name) : MENU;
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
