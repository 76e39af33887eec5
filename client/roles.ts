import { realpathSync } from "node:fs";
import { basename, join } from "node:path";
import manifest from "../package.json" with { type: "json" };
import { parseFlags } from "../pi/flags.ts";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { type Catalog, findRoles, type RoleScope, roleNamed } from "../pi/roles/catalog.ts";
import { isFamilyName, modelWishes, preferredModel } from "../pi/roles/model-preference.ts";
import { type Role, requireEnforceable, roleArguments } from "../pi/roles/role.ts";
import { namesLike } from "../pi/roles/search.ts";
import { agentDirOf, readPiFile, trustsProject } from "../pi/trust.ts";
import type { Machine } from "../protocol/api/machines.ts";
import { FleetError } from "../protocol/errors.ts";
import { oneLine } from "../protocol/text.ts";
import type { CheckOptions } from "./check-options.ts";

const WARNINGS_SHOWN = 10;
const BUNDLED = { ...manifest, root: PACKAGE_ROOT, source: "user", directory: join(PACKAGE_ROOT, "agents") } as const;

/** The options of a spawn that a role reads or sets. */
type SpawnOptions = {
	on?: string;
	cwd?: string;
	model?: string;
	args?: string[];
	trust?: boolean;
	worktree?: boolean;
	sandbox?: boolean;
};
type Fleet = { machines(): Promise<{ machines: Machine[] }> };

export const rolesFrom = (cwd: string, scope: RoleScope, env = process.env): Catalog =>
	findRoles({ cwd, agentDir: agentDirOf(env), scope, packages: [BUNDLED] });

export const asCheckOptions = (check: Role["check"]): CheckOptions | undefined =>
	check && { until: check.command, check: !check.command, rounds: check.rounds, checkTimeout: check.timeoutSeconds };

/** Whether Pi's arguments or the project's settings may start Pi on another provider than the machine's default. */
function overridesDefaultModel(args: readonly string[], cwd: string): boolean {
	const settings = readPiFile(cwd, ".pi/settings.json");
	return (
		parseFlags(args).some(({ name }) => /^--(model|models|provider|agent-dir)(=|$)/.test(name)) ||
		["defaultProvider", "defaultModel", "enabledModels"].some((key) => key in settings)
	);
}

/** Undefined leaves the choice to Pi. A preference stays with the provider and region of the machine's default model. */
async function modelFor(role: Role, options: SpawnOptions, cwd: string, fleet: Fleet): Promise<string | undefined> {
	const { on, model, args = [] } = options;
	if (role.model && !isFamilyName(role.model)) return role.model;
	if (!role.model && (model || role.preferredModels.length === 0)) return model;
	const { machines } = await fleet.machines();
	const usable = machines.find(({ name, self }) => (on && on !== "auto" ? name === on : self))?.models ?? [];
	const { pin, kinds } = modelWishes(role, usable);
	return pin ?? model ?? (overridesDefaultModel(args, cwd) ? undefined : preferredModel(kinds, usable, usable[0]));
}

/** Adds a role's prompt, tools and model to a spawn. A project's roles are the repository's text, so they need Pi's trust. */
export async function asRole<Options extends SpawnOptions>(
	name: string,
	options: Options,
	fleet: Fleet,
	tell: (note: string) => void,
	env = process.env,
): Promise<{ options: Options; check: Role["check"] }> {
	const { on, args = [] } = options;
	const cwd = realpathSync(((on === undefined || options.worktree) && options.cwd) || ".");
	const everything = rolesFrom(cwd, "both", env);
	const projectRoot = roleNamed(everything.roles, name)?.origin.projectRoot;
	const untrusted = projectRoot !== undefined && !options.trust && !trustsProject(projectRoot, args, env);
	const { roles, warnings } = untrusted ? rolesFrom(cwd, "user", env) : everything;
	const role = roleNamed(roles, name);
	const broken = warnings.find(({ file, code }) => code === "not_loaded" && basename(file, ".md") === name);
	if (broken && !role)
		throw new FleetError("bad_request", oneLine(`${broken.file} was ${broken.problem}`), {
			remedy: "Mend or remove that file.",
		});
	const relevant = role ? warnings.filter(({ file }) => file === role.file) : warnings.slice(0, WARNINGS_SHOWN);
	for (const { file, problem } of relevant) tell(`Warning: ${file}: ${problem}`);
	if (!role) {
		const problem = untrusted ? `belongs to ${projectRoot}, which Pi does not trust` : "does not exist";
		const remedy = untrusted
			? "Trust the project in Pi, or pass --trust."
			: `The agents are ${namesLike(roles, name)}.`;
		throw new FleetError("bad_request", `The agent "${oneLine(name, 128)}" ${problem}.`, { remedy });
	}
	if (untrusted) tell(`Using your own "${role.name}", since Pi does not trust ${projectRoot}.`);
	requireEnforceable(role);
	const model = await modelFor(role, options, cwd, fleet);
	const worktree = role.isolate || options.worktree;
	// The line break keeps Pi from taking a one-word prompt for the name of a file.
	return {
		options: {
			...options,
			model,
			worktree,
			sandbox: role.sandbox || options.sandbox,
			args: [...roleArguments(role, `${role.body}\n`), ...args],
		},
		check: role.check,
	};
}
