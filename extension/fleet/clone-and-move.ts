import { FleetClient } from "../../client/fleet-client.ts";
import type { TransferProgress } from "../../protocol/api/transfer.ts";
import { unlessAborted } from "../../protocol/condition.ts";
import { oneLine } from "../../protocol/text.ts";
import type { Children } from "../background/children.ts";
import { describeFailure, refusal } from "../describe-failure.ts";
import { tell, warn } from "../warn.ts";
import type { Command, SlashInvocation } from "./invocation.ts";
import { markMoved } from "./moved.ts";
import { withSpinner } from "./spinner.ts";
import { announce, nameOf, showProgress, spawnFromThisPi, thisInstance, withFleet } from "./this-pi.ts";

function machineIn(args: string, usage: string): string | undefined {
	const machine = args.replace(/^--to[\s=]+/, "");
	if (/^-|\s/.test(machine)) throw refusal(`"${oneLine(args, 64)}" is not a machine's name.`, `Usage: ${usage}`);
	return machine || undefined;
}

export const clone: Command = async (args, invocation) => {
	const { ctx } = invocation;
	const to = machineIn(args, "/fleet clone [machine]");
	const started = await withSpinner(invocation, "Cloning this conversation...", () =>
		withFleet(invocation, async (fleet) => {
			const self = await thisInstance(fleet, ctx);
			return self
				? fleet.clone(self.id, { to, onProgress: showProgress(ctx) })
				: spawnFromThisPi(fleet, invocation, to);
		}),
	);
	tell(ctx, announce("Cloned to", started));
};

export const move: Command = async (args, invocation) => {
	const to = machineIn(args, "/fleet move <machine>");
	if (!to) throw refusal("A move needs a machine.", "Usage: /fleet move <machine>");
	const self = await withFleet(invocation, (fleet) => thisInstance(fleet, invocation.ctx));
	await (self ? moveInstance(self.id, to, invocation) : movePlainPi(to, invocation));
};

/** The move waits for this instance to be idle, which it is not until the command returns. */
async function moveInstance(id: string, to: string, { ctx, signal }: SlashInvocation): Promise<void> {
	const fleet = new FleetClient();
	const accepted = Promise.withResolvers<void>();
	const onProgress = ({ code }: TransferProgress) => code === "waiting_for_turn" && accepted.resolve();
	const moving = fleet.move(id, to, { onProgress }).finally(() => fleet.close());
	await unlessAborted(Promise.race([moving, accepted.promise]), signal).catch((error) => {
		fleet.close();
		throw error;
	});
	// A move that succeeds ends this Pi first, and a session that has ended has nobody to warn.
	moving.catch((error) => warn(ctx, `The move to ${oneLine(to)} failed. ${describeFailure(error)}`)).catch(() => {});
	tell(ctx, `Moving to ${oneLine(to)} once this instance is idle. \`pi-fleet status ${id}\` will say where it went.`);
}

/** Results wait during the move, or one could arrive both here and there. */
async function movePlainPi(to: string, invocation: SlashInvocation): Promise<void> {
	await unlessAborted(invocation.ctx.waitForIdle(), invocation.signal);
	const background = await invocation.background?.();
	if (background) background.delivery.isHeld = true;
	try {
		await moveIdlePi(to, invocation, background?.children);
	} finally {
		if (background) background.delivery.isHeld = false;
	}
}

async function moveIdlePi(to: string, invocation: SlashInvocation, children: Children | undefined): Promise<void> {
	const { pi, ctx } = invocation;
	const awaited = children?.awaited ?? [];
	const ids = awaited.map(({ id }) => id);
	const childCosts = ids.length > 0 ? Object.fromEntries(ids.map((id) => [id, 0])) : undefined;
	const lastMessage = () => ctx.sessionManager.getBranch().findLast(({ type }) => type === "message")?.id;
	const sent = lastMessage();
	const started = await withSpinner(invocation, `Moving to ${oneLine(to)}...`, () =>
		withFleet(invocation, (fleet) => spawnFromThisPi(fleet, invocation, to, { childCosts })),
	);
	if (lastMessage() !== sent || !ctx.isIdle()) {
		return warn(
			ctx,
			announce("This conversation went on meanwhile, so it stays here too. The earlier part is now", started),
		);
	}
	if (children && childCosts) {
		const place = { machine: started.machine, instance: started.id };
		await children.connection.call("handOverBackground", { parent: children.parent, ids, to: place });
		children.markClosed(awaited, { isForeign: true });
	}
	markMoved(pi, ctx, nameOf(started));
	const news = announce("Moved to", started);
	const { cancelled } = await ctx.newSession({
		withSession: async (next) => tell(next, `${news}\nThis is a new, empty session.`),
	});
	if (cancelled) tell(ctx, news);
}
