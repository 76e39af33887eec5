import { type ExtensionAPI, hasTrustRequiringProjectResources } from "@earendil-works/pi-coding-agent";
import { DEPTH_VARIABLE } from "../../pi/environment.ts";
import type { LoadBackground } from "../background/background.ts";
import { late } from "../late.ts";
import { warn } from "../warn.ts";
import { parseStringLists } from "./arguments.ts";
import type { Delegator } from "./delegation.ts";
import { NO_NESTING } from "./nesting.ts";
import { Call, Listing } from "./parameters.ts";

// The model is sent all of this with every request, so each word has to earn its place. The skill has the rest.
const DESCRIPTION =
	"Delegate to agents that cannot see this conversation (unless context is fork). " +
	"Use one of: task; tasks (parallel, max 8); chain ({previous} is the prior answer). " +
	"background: results arrive later. isolate: work in a copy, return a patch. machine: likewise, by name or auto. " +
	"Agents: general (default), scout, planner, worker, reviewer.";

export async function registerTools(pi: ExtensionAPI, background: LoadBackground): Promise<void> {
	const isNested = Number(process.env[DEPTH_VARIABLE]) > 0;
	let loaded: Promise<Delegator> | undefined;

	const renderers = process.stdout.isTTY ? (await import("./render.ts")).renderers : undefined;
	// After /reload, Pi draws the history before the tool is back.
	pi.registerToolRenderer((name, next) => next() ?? (name === "subagent" ? renderers : undefined));

	// Two `subagent` tools at load would stop Pi, and only a started session can say whether there is another.
	pi.on("session_start", (_event, session) => {
		const rival = pi.getAllTools().find(({ name }) => name === "subagent");
		if (rival) return warn(session, `pi-fleet's subagent tool is off, since ${rival.sourceInfo.path} has one.`);

		// Pi calls a project trusted when there was nothing in it to ask about, so this has to be known from the start.
		const piDecidedToTrust = session.isProjectTrusted() && hasTrustRequiringProjectResources(session.cwd);
		function delegator(): Promise<Delegator> {
			if (isNested) throw new Error(NO_NESTING);
			loaded ??= late()
				.then((entry) => entry.delegation())
				.then(async (module) => module.Delegator.create(pi, piDecidedToTrust, await background()));
			return loaded;
		}

		pi.registerTool({
			name: "subagent",
			label: "Subagent",
			description: DESCRIPTION,
			parameters: Call,
			prepareArguments: (call) => parseStringLists(call) as Call,
			defaultActive: !isNested,
			execute: async (_id, call, signal, onUpdate, ctx) => (await delegator()).run(call, ctx, signal, onUpdate),
			...renderers,
		});
		pi.registerTool({
			name: "subagent_list",
			label: "Subagents",
			description: "List agents, and guides to delegating and to running a fleet.",
			parameters: Listing,
			defaultActive: !isNested,
			execute: async (_id, listing, _signal, _onUpdate, ctx) => (await delegator()).list(listing, ctx),
		});
		if (isNested) return;

		pi.on("message_update", ({ message, assistantMessageEvent }, ctx) => {
			if (message.role !== "assistant" || !assistantMessageEvent.type.startsWith("toolcall_")) return;
			const calls = message.content.flatMap((part) =>
				part.type === "toolCall" && part.name === "subagent" ? (part.arguments as Call) : [],
			);
			if (calls.length === 0) return;
			// Not awaited, since Pi holds the stream for its handlers. The call itself reports whatever is wrong.
			delegator()
				.then((found) => found.warm(calls, ctx))
				.catch(() => {});
		});
	});

	pi.on("turn_end", async () => (await loaded)?.rest());
	pi.on("agent_settled", async () => (await loaded)?.rest());
	pi.on("session_shutdown", async () => (await loaded)?.close());
}
