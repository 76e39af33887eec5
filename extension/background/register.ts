// The part of background subagents that every Pi loads. The rest comes with the first child.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { DEPTH_VARIABLE } from "../../pi/environment.ts";
import { late } from "../late.ts";
import type { Background, LoadBackground } from "./background.ts";
import { CONTROL_TOOL, isStarted } from "./entries.ts";
import { showLeftNotice } from "./parting-notice.ts";

const Control = Type.Object({
	action: Type.Unsafe<"list" | "status" | "steer" | "follow_up" | "wait" | "stop">({
		type: "string",
		enum: ["list", "status", "steer", "follow_up", "wait", "stop"],
	}),
	name: Type.Optional(Type.String()),
	message: Type.Optional(Type.String()),
	timeoutSeconds: Type.Optional(Type.Number()),
});
const DESCRIPTION =
	"Manage background subagents, by name. Results arrive by themselves, so do not poll. " +
	"steer: message to a running one. follow_up: message to a finished one. wait: for one, or all without a name.";

export function registerBackground(pi: ExtensionAPI): LoadBackground {
	let session: ExtensionContext;
	let loaded: Promise<Background> | undefined;
	const load: LoadBackground = () => {
		loaded ??= late()
			.then((entry) => entry.background())
			.then((module) => new module.Background(pi, session));
		return loaded;
	};

	pi.on("session_start", async (_event, ctx) => {
		session = ctx;
		showLeftNotice(ctx);
		if (Number(process.env[DEPTH_VARIABLE]) > 0) return;
		pi.registerTool({
			name: CONTROL_TOOL,
			label: "Subagent control",
			description: DESCRIPTION,
			parameters: Control,
			defaultActive: false,
			execute: async (_id, request, signal) => (await load()).control(request, signal),
		});
		if (ctx.sessionManager.getEntries().some(isStarted)) (await load()).resume();
	});
	pi.on("before_agent_start", async () => (await loaded)?.delivery.beforeRun());
	pi.on("turn_end", async (event) => (await loaded)?.delivery.atTurnEnd(event));
	pi.on("agent_before_settle", async (event) => (await loaded)?.delivery.beforeSettle(event));
	pi.on("session_shutdown", async ({ reason }) => (await loaded)?.close(reason));
	return load;
}
