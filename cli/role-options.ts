import { realpathSync } from "node:fs";
import { join } from "node:path";
import type { FleetClient, SpawnOptions } from "../client/fleet-client.ts";
import manifest from "../package.json" with { type: "json" };
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { findRoles, roleNamed, type Scope } from "../pi/roles/catalog.ts";
import { roleArguments } from "../pi/roles/role.ts";
import { agentDirOf, trustsProject } from "../pi/trust.ts";
import { offersModel } from "../pi/usable-models.ts";
import { FleetError } from "../protocol/errors.ts";
import { oneLine } from "../protocol/text.ts";
import { tell } from "./output.ts";

const BUNDLED = { ...manifest, root: PACKAGE_ROOT, source: "user", directory: join(PACKAGE_ROOT, "agents") } as const;

async function firstUsable(
	models: string[],
	machineName: string | undefined,
	fleet: FleetClient,
): Promise<string | undefined> {
	if (models.length === 0) return undefined;
	const { machines } = await fleet.machines();
	const usable = machines.find(({ name, self }) => (machineName ? name === machineName : self))?.models ?? [];
	return models.map((wanted) => usable.findLast((model) => offersModel([model], wanted))).find(Boolean);
}

/** Adds a role's prompt, tools and model to a spawn. A project's roles are the repository's text, so they need Pi's trust. */
export async function asRole(name: string, options: SpawnOptions, fleet: FleetClient): Promise<SpawnOptions> {
	const { on, args = [] } = options;
	const cwd = realpathSync((on === undefined && options.cwd) || ".");
	const search = (scope: Scope) => findRoles({ cwd, agentDir: agentDirOf(process.env), scope, packages: [BUNDLED] });
	const everything = search("both");
	const projectRoot = roleNamed(everything.roles, name)?.origin.projectRoot;
	const untrusted = projectRoot !== undefined && !options.trust && !trustsProject(projectRoot, args, process.env);
	const { roles, warnings } = untrusted ? search("user") : everything;
	const role = roleNamed(roles, name);
	for (const { file, problem } of warnings) if (!role || file === role.file) tell(`Warning: ${file}: ${problem}`);
	if (!role) {
		const problem = untrusted ? `belongs to ${projectRoot}, which Pi does not trust` : "does not exist";
		const remedy = untrusted
			? "Trust the project in Pi, or pass --trust."
			: `The agents are ${roles.map((found) => found.name).join(", ")}.`;
		throw new FleetError("bad_request", `The agent "${oneLine(name, 128)}" ${problem}.`, { remedy });
	}
	if (untrusted) tell(`Using your own "${role.name}", since Pi does not trust ${projectRoot}.`);
	const model = role.model ?? options.model ?? (await firstUsable(role.preferredModels, on, fleet));
	// The line break keeps Pi from taking a one-word prompt for the name of a file.
	return { ...options, model, args: [...roleArguments(role, `${role.body}\n`), ...args] };
}
