// A sandboxed instance always has a workspace to itself. In the user's checkout it could write hooks that git then runs.
import type { Environment } from "../../pi/environment.ts";
import { withoutTrustFlags } from "../../pi/flags.ts";
import { trustsProject } from "../../pi/trust.ts";
import { oneLine } from "../../protocol/text.ts";
import { sandboxedRootOf } from "../../system/sandbox/mark.ts";
import { below } from "../../workspace/git/checkout.ts";
import { holdings, pack, receive, snapshot } from "../../workspace/index.ts";
import { requireSandboxHere } from "../instance/plan-sandbox.ts";
import { noteOnNewPlace, withNote } from "../transfer/arriving-entries.ts";
import type { LocalFleet } from "./local-fleet.ts";
import type { NewInstancePlan } from "./new-instance-plan.ts";
import { placeInCopy } from "./place-in-copy.ts";

async function inOwnCopy(
	fleet: LocalFleet,
	plan: NewInstancePlan,
	env: Environment | undefined,
	signal: AbortSignal,
): Promise<NewInstancePlan> {
	const { machine, paths } = fleet;
	const store = paths.workspaces;
	const { cwd, entries } = plan.session;
	const continues = plan.workspace && below(plan.workspace.root, cwd) !== undefined ? plan.workspace : undefined;
	const reading = { ...fleet.transferLimit(signal), sameMachine: true };
	const manifest = { ...(await snapshot(store, cwd, { ...reading, continues })), line: undefined };
	const { chunks } = await pack(store, manifest.parcel, await holdings(store, manifest, reading), reading);
	const workspace = await receive(store, manifest, chunks, { ...reading, inherits: "source" });
	const trusted = trustsProject(cwd, plan.args, env ?? process.env);
	const place = placeInCopy({ workspace, manifest, args: withoutTrustFlags(plan.args), trusted });
	const forModel = noteOnNewPlace({ machine, cwd, moved: false }, { machine, cwd: workspace.cwd }, true);
	const copied = oneLine(`It is sandboxed, so it works in a copy of ${cwd}. Pull or land its work.`);
	return {
		...plan,
		...place,
		originMachine: continues && plan.originMachine,
		notes: [copied, ...manifest.notes.map(({ message }) => message), ...place.notes],
		session: { ...plan.session, cwd: workspace.cwd, entries: entries && withNote(entries, forModel) },
	};
}

/** Decides whether a new instance is sandboxed, and if so gives it a copy of the files unless it has just got one. */
export async function withSandbox(
	fleet: LocalFleet,
	plan: NewInstancePlan,
	env: Environment | undefined,
	signal: AbortSignal,
): Promise<NewInstancePlan> {
	const source = plan.copy ? plan.workspace?.copiedFrom : plan.session.cwd;
	const hasUntrustedFiles = source !== undefined && sandboxedRootOf(source) !== undefined;
	if (!hasUntrustedFiles && !(plan.spec.sandbox ?? fleet.config.sandbox)) return plan;
	const sandboxed = { ...plan, spec: { ...plan.spec, sandbox: true } };
	if (plan.copy) return sandboxed;
	await requireSandboxHere(env);
	return inOwnCopy(fleet, sandboxed, env, signal);
}
