import { existsSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { acceptArgs } from "../../pi/flags.ts";
import { SessionTree } from "../../pi/session/tree.ts";
import { type NewSession, writeSession } from "../../pi/session/write.ts";
import type { AgentApi, Conversation } from "../../protocol/api/agent.ts";
import type { SpawnRequest } from "../../protocol/api/instances.ts";
import { FleetError } from "../../protocol/errors.ts";
import { REASON } from "../../protocol/instance.ts";
import { childCostOf, forClone, refuseToUnconfine, specOf } from "../../protocol/instance-spec.ts";
import type { ParamsOf } from "../../protocol/peer/methods.ts";
import { limitsIn } from "../../protocol/totals.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { endCommandsOf } from "../inside/command.ts";
import { activeBranch, continuationOf, copyOf, cutAt } from "../instance/active-branch.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { directoryFromHome, realDirectory } from "../instance/plan-launch.ts";
import { reach } from "../instance/reach.ts";
import { warningOfOldAddress } from "../transfer/old-address.ts";
import type { Context, HandlersOf } from "./context.ts";

/** How long `resume --budget` waits for an agent that does not answer. */
const PATIENCE_MS = 3_000;

const stillRunning = ({ name }: ManagedInstance) =>
	new FleetError("still_running", `${name} is running, so its directory and model stay.`, {
		remedy: "Run `pi-fleet stop`, then resume it.",
	});

/** Another start would ignore a new model or directory. So this lets it finish, and stops the instance if it is idle. */
async function undoOtherStart(instance: ManagedInstance, signal: AbortSignal): Promise<void> {
	if (!instance.starting && instance.record.status !== "starting") return;
	await Promise.allSettled([instance.start(undefined)]);
	if (instance.record.status === "online") await instance.retire(REASON.asleep, undefined, signal);
}

/** Returns a note if the agent has not confirmed it. The record has it too, and an agent is told when it reconnects. */
async function applyBudget(instance: ManagedInstance, budget: number): Promise<string[]> {
	const patience = AbortSignal.timeout(PATIENCE_MS);
	try {
		await reach(instance, patience, {
			use: (agent) => agent.call("setBudget", { budget, childCost: childCostOf(instance.record) }, patience),
			atRest: () => ({}),
		});
		return [];
	} catch (error) {
		if (!patience.aborted) throw error;
		return ["Its process is not answering. The new budget applies as soon as it does."];
	}
}

const definedIn = <T extends object>(options: T): Partial<T> =>
	Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as Partial<T>;

/** Gives a running instance new options for waiting, and ends a wait for its provider. Returns whether there was any such thing to do. */
async function changeWhileRunning(
	instance: ManagedInstance,
	options: ParamsOf<AgentApi["tryAgain"]>,
	signal: AbortSignal,
): Promise<boolean> {
	const isWaiting = instance.run?.state?.resumeAt !== undefined;
	if (!isWaiting && (options.model || Object.keys(definedIn(options)).length === 0)) return false;
	const told = await reach(instance, signal, {
		use: (agent) => agent.call("tryAgain", options, signal),
		atRest: () => undefined,
	});
	await instance.run?.refresh();
	return told !== undefined;
}

async function copySession(file: string, chooseCwd: (original?: string) => string): Promise<NewSession> {
	const tree = await SessionTree.read(file);
	return { cwd: chooseCwd(tree.header.cwd), version: tree.header.version, parentSession: file, entries: copyOf(tree) };
}

async function sessionToSpawn({ cwd, callerCwd, session }: SpawnRequest): Promise<NewSession> {
	const chooseCwd = (original?: string) =>
		realDirectory(resolve(callerCwd, cwd ?? (original && existsSync(original) ? original : ".")));
	return session === undefined ? { cwd: chooseCwd() } : copySession(resolve(callerCwd, session), chooseCwd);
}

export function lifecycleHandlers({
	fleet,
	factory,
	client,
}: Context): HandlersOf<"spawn" | "branch" | "resume" | "stop"> {
	const { registry } = fleet;

	/** Pi runs in the directory that the session's header names, so another directory takes a copy of the session. */
	async function relocate(
		{ name, record: { sessionFile = "", sandbox } }: ManagedInstance,
		to: string,
	): Promise<Partial<Conversation>> {
		const cwd = directoryFromHome(to);
		if (sandbox || sandboxedRootOf(cwd))
			throw new FleetError(
				"sandboxed",
				sandbox ? `${name} is sandboxed, so it stays in its workspace.` : `${cwd} belongs to a sandbox.`,
				{
					remedy: "Continue the conversation there with `pi-fleet clone INSTANCE --no-workspace --cwd DIR`.",
				},
			);
		const session = existsSync(sessionFile) ? await copySession(sessionFile, () => cwd) : { cwd };
		return { cwd, ...(await writeSession(fleet.paths.sessions, session)) };
	}

	return {
		spawn: (request, signal) =>
			factory.create(request, client.env, signal, async () => {
				const { args, callerCwd, parent } = request;
				return {
					spec: specOf(request),
					parent,
					args: acceptArgs(args, callerCwd),
					session: await sessionToSpawn(request),
				};
			}),

		async branch(request, signal) {
			const source = registry.find(request.instance);
			refuseToUnconfine(source.record, request);
			const started = await factory.create(request, client.env ?? source.shellEnv, signal, async () => {
				const active = await activeBranch(source);
				const branch = request.at ? cutAt(active, request.at) : active;
				const { cwd, sessionFile } = source.conversation;
				return {
					spec: specOf(forClone(fleet.describe(source)), request),
					args: source.record.args,
					parent: source.record.id,
					workspace: source.record.workspace,
					originMachine: source.record.originMachine,
					suggestedLabel: source.record.label,
					session: {
						cwd,
						version: branch.tree.header.version,
						parentSession: sessionFile,
						entries: continuationOf(branch),
					},
				};
			});
			return warningOfOldAddress(source.record, started);
		},

		async resume(
			{ instance: address, cwd, model: newModel, budget, totalBudget, maxTokens, callerTotals, force, ...waiting },
			signal,
		) {
			const instance = registry.find(address);
			const limits = { totalBudget, maxTokens };
			const setsTotal = limitsIn(limits).length > 0;
			if (setsTotal) instance.run?.requireFeature("totals");
			const changesLive = !cwd && (await changeWhileRunning(instance, { ...waiting, model: newModel }, signal));
			const model = changesLive ? undefined : newModel;
			if (cwd || model) await undoOtherStart(instance, signal);
			const wasRunning = registry.running.has(instance);
			if ((cwd || model) && wasRunning) throw stillRunning(instance);
			if (force) instance.update({ moving: undefined, movedTo: undefined, movedToId: undefined });
			const relocated = cwd ? await relocate(instance, cwd) : {};
			const earlierBudget = instance.record.budget;
			instance.update({ crashesMs: undefined, budget: budget ?? earlierBudget });
			const changes = {
				...relocated,
				...definedIn(waiting),
				...(model && { model, thinking: specOf(instance.record, { model }).thinking }),
			};
			try {
				if ((cwd || model) && (instance.starting || registry.running.has(instance))) throw stillRunning(instance);
				await instance.start(client.env ?? instance.shellEnv, { changes, replacesEnv: true });
				instance.update(definedIn(waiting));
			} catch (error) {
				if (relocated.sessionFile) rmSync(relocated.sessionFile, { force: true });
				if (budget) instance.update({ budget: earlierBudget });
				throw error;
			}
			if (setsTotal) await fleet.totals.change(instance, limits, callerTotals);
			if (budget || setsTotal) return factory.started(instance, budget ? await applyBudget(instance, budget) : []);
			const unchanged = "It was running already, so it keeps its environment. Stop it first to give it this shell's.";
			return factory.started(instance, wasRunning && !changesLive ? [unchanged] : []);
		},

		async stop({ instance: address }) {
			const instance = registry.find(address);
			if (instance.isOpenInTerminal) instance.requireHere();
			const { moving, movedTo } = instance.record;
			instance.stopRequests++;
			const childrenStopped = movedTo
				? undefined
				: fleet.background.stopChildrenOf(instance, "Its parent was stopped.");
			// If the move fails, this keeps the instance from starting again here.
			if (moving) instance.update({ moving: { ...moving, before: { reason: REASON.byRequest } } });
			else if (!movedTo) await instance.stop(REASON.byRequest);
			await endCommandsOf(instance.record.id);
			await childrenStopped;
			fleet.store.flush();
			return fleet.describe(instance);
		},
	};
}
