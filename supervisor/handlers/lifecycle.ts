import { existsSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { acceptArgs } from "../../pi/flags.ts";
import { SessionTree } from "../../pi/session/tree.ts";
import { type NewSession, writeSession } from "../../pi/session/write.ts";
import type { Conversation } from "../../protocol/api/agent.ts";
import type { SpawnRequest } from "../../protocol/api/instances.ts";
import { FleetError } from "../../protocol/errors.ts";
import { REASON } from "../../protocol/instance.ts";
import { specOf } from "../../protocol/instance-spec.ts";
import { activeBranch, continuationOf, copyOf, cutAt } from "../instance/active-branch.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { directoryFromHome, realDirectory } from "../instance/plan-launch.ts";
import { readyAgent } from "../instance/reach.ts";
import type { Context, HandlersOf } from "./context.ts";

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
		{ record: { sessionFile = "" } }: ManagedInstance,
		to: string,
	): Promise<Partial<Conversation>> {
		const cwd = directoryFromHome(to);
		const session = existsSync(sessionFile) ? await copySession(sessionFile, () => cwd) : { cwd };
		return { cwd, ...(await writeSession(fleet.paths.sessions, session)) };
	}

	return {
		spawn: (request, signal) =>
			factory.create(request, client.env, signal, async () => {
				const { args, callerCwd } = request;
				return { spec: specOf(request), args: acceptArgs(args, callerCwd), session: await sessionToSpawn(request) };
			}),

		branch(request, signal) {
			const source = registry.find(request.instance);
			return factory.create(request, source.env ?? client.env, signal, async () => {
				const active = await activeBranch(source);
				const branch = request.at ? cutAt(active, request.at) : active;
				const { cwd, sessionFile } = source.conversation;
				return {
					spec: specOf(fleet.describe(source), request),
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
		},

		async resume({ instance: address, cwd, model, budget, force }, signal) {
			const instance = registry.find(address);
			if ((cwd || model) && registry.running.has(instance)) {
				const remedy = "Stop it first, then resume it.";
				throw new FleetError("still_running", `${instance.name} is running, so its directory and model stay.`, {
					remedy,
				});
			}
			if (force) instance.update({ moving: undefined, movedTo: undefined, movedToId: undefined });
			instance.update({ crashesMs: undefined, budget: budget ?? instance.record.budget });
			const moved = cwd ? await relocate(instance, cwd) : {};
			await instance.start(client.env, { ...moved, ...(model && { model }) }).catch((error) => {
				if (moved.sessionFile) rmSync(moved.sessionFile, { force: true });
				throw error;
			});
			if (budget) await readyAgent(instance)?.call("setBudget", { budget }, signal);
			return factory.started(instance);
		},

		async stop({ instance: address }) {
			const instance = registry.find(address);
			if (instance.isOpenInTerminal) instance.requireHere();
			if (!instance.record.moving && !instance.record.movedTo) await instance.stop(REASON.byRequest);
			fleet.store.flush();
			return fleet.describe(instance);
		},
	};
}
