// The subcommands of /fleet for this conversation's background subagents.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import type { Background } from "../background/background.ts";
import type { Child } from "../background/children.ts";
import { control } from "../background/control.ts";
import { lineOf } from "../background/display.ts";
import { refusal } from "../describe-failure.ts";
import { tell } from "../warn.ts";
import type { Command, SlashInvocation } from "./invocation.ts";
import { list } from "./list-instances.ts";

type Chosen = { background: Background; child: Child; rest: string };
type Act = (chosen: Chosen, invocation: SlashInvocation) => Promise<void>;

const runningIn = ({ children }: Background): Child[] => children.awaited.filter(({ view }) => !view?.result);

async function pick(running: Child[], { ctx, signal }: SlashInvocation): Promise<Child | undefined> {
	if (running.length === 1) return running[0];
	const lines = running.map(lineOf);
	return running[lines.indexOf((await ctx.ui.select("Which subagent?", lines, { signal })) ?? "")];
}

/** The name may be left out. With several running, the person is then asked. */
const withChild =
	(act: Act, { takesText = false } = {}): Command =>
	async (args, invocation) => {
		const background = await invocation.background?.();
		const [, name = "", rest = ""] = args.match(/^(\S*)\s*(.*)$/s) ?? [];
		const isNamed = takesText ? background?.children.all.some((child) => child.name === name) : name !== "";
		if (background && isNamed) return act({ background, child: background.children.named(name), rest }, invocation);
		const running = background ? runningIn(background) : [];
		if (!background || running.length === 0)
			throw refusal("No background subagent is running.", "`/fleet list` shows the instances.");
		const child = await pick(running, invocation);
		if (child) await act({ background, child, rest: args }, invocation);
	};

const openChild: Act = async ({ child }, { ctx }) => {
	const address = !child.deliveredAs && child.view?.address;
	if (!address) throw refusal(`${child.name} is not running.`, "");
	if (ctx.mode !== "tui") return tell(ctx, `Run \`pi-fleet attach ${address}\` in a terminal.`);
	await ctx.ui.custom<void>((tui, _theme, _keys, done) => {
		tui.stop();
		// Pi may be a compiled program, which runs no script of ours.
		const node = /node[^/]*$/.test(process.execPath) ? process.execPath : "node";
		const attach = spawn(node, [join(PACKAGE_ROOT, "bin/pi-fleet.cjs"), "attach", address], { stdio: "inherit" });
		void Promise.allSettled([once(attach, "close")]).then(() => {
			tui.start();
			tui.requestRender(true);
			done();
		});
		return { render: () => [], invalidate() {} };
	});
};

const steerChild: Act = async ({ background, child: { name }, rest }, { ctx, signal }) => {
	const message = rest || (await ctx.ui.input(`Steer ${name}`, undefined, { signal }));
	if (message) tell(ctx, await control(background, { action: "steer", name, message }, signal));
};

const stopChild: Act = async ({ background, child }, { ctx }) => {
	if (child.deliveredAs ?? child.view?.result) return tell(ctx, `${child.name} has finished already.`);
	await background.stop([child], "The user stopped it. Do not start it again unless you are asked to.");
	tell(ctx, `Stopping ${child.name}.`);
};

export const open = withChild(openChild);
export const steer = withChild(steerChild, { takesText: true });
export const stop = withChild(stopChild);

const CHOICES = new Map([
	["Open", openChild],
	["Steer", steerChild],
	["Stop", stopChild],
]);
const WHOLE_FLEET = "List every instance";

export const menu: Command = async (args, invocation) => {
	const { ctx, signal } = invocation;
	const background = await invocation.background?.();
	const running = background && ctx.mode === "tui" ? runningIn(background) : [];
	const lines = running.map(lineOf);
	const line =
		running.length > 0 ? await ctx.ui.select("Background subagents", [...lines, WHOLE_FLEET], { signal }) : WHOLE_FLEET;
	if (line === WHOLE_FLEET) return list(args, invocation);
	const child = running[lines.indexOf(line ?? "")];
	if (!background || !child) return;
	const choice = await ctx.ui.select(child.name, [...CHOICES.keys()], { signal });
	await CHOICES.get(choice ?? "")?.({ background, child, rest: "" }, invocation);
};
