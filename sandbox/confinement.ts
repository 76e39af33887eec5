// Decides what the commands in one copy of the files can reach.
import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { type Environment, unowned } from "../pi/environment.ts";
import { daemonArgs, PACKAGE_ROOT } from "../pi/package-root.ts";
import { agentDirOf } from "../pi/trust.ts";
import { FleetError } from "../protocol/errors.ts";
import type { Allowed, Confinement } from "../protocol/sandbox.ts";
import { oneLine } from "../protocol/text.ts";
import type { Workspace } from "../protocol/workspace.ts";
import { makeDir } from "../system/files.ts";
import { SANDBOX_VARIABLE, sandboxedRootOf } from "../system/sandbox/mark.ts";
import { below } from "../workspace/git/checkout.ts";
import { ALLOWING_SETTINGS, type CopyToConfine, describeForSandbox } from "../workspace/sandbox-settings.ts";
import { INNER_FOLDERS } from "../workspace/store/sandboxed.ts";
import { requireSandbox } from "./availability.ts";
import { problemWithHost } from "./hosts.ts";
import { PRIVATE_FOLDER } from "./runner/entry-order.ts";
import { nodePaths, PATH_VARIABLES, packagePaths, toolPaths } from "./tools.ts";

/** Any other variable may be a secret. */
const KEPT_VARIABLES = [
	...["PATH", "PWD", "SHELL", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_*", "TZ", "CI", "TERM", "*COLOR*"],
	...["GIT_EDITOR", "GIT_AUTHOR_*", "GIT_COMMITTER_*", "VIRTUAL_ENV", "CONDA_PREFIX", ...PATH_VARIABLES],
	...["NODE_ENV", "PI_FLEET_*", "PI_OFFLINE", "PI_CACHE_RETENTION"],
];

/** `env` is the user's own, before any variable is pointed into the copy. `notes` gains what the user should be told. */
export type Machine = { stateDir: string; env: Environment; notes?: string[] };

const badSetting = (kind: keyof Allowed, value: string, problem: string) =>
	new FleetError(
		"bad_config",
		`The git setting ${ALLOWING_SETTINGS[kind]} has "${oneLine(value, 200)}", which ${problem}.`,
		{
			remedy: "Correct it in the checkout that the work came from.",
		},
	);

function allowedPaths(kind: "read" | "write", allowed: Allowed, home: string): string[] {
	return allowed[kind].map((given) => {
		const path = given.replace(/^~(?=\/|$)/, home);
		if (isAbsolute(path)) return resolve(path);
		throw badSetting(kind, given, "does not start with / or ~/");
	});
}

/** A path as it is written, and where its links lead. */
const spellings = (path: string): string[] => [...new Set([path, existsSync(path) ? realpathSync(path) : path])];
const holds = (folder: string, path: string): boolean =>
	spellings(folder).some((outer) => spellings(path).some((inner) => below(outer, inner) !== undefined));

/** Adds paths to read, but none that a sandbox could have replaced with a link, or that would show the whole home. */
export function alsoReading(confinement: Confinement, paths: string[]): Confinement {
	const home = confinement.runner.env.HOME ?? homedir();
	const isSafe = (path: string) =>
		!sandboxedRootOf(path) && !holds(path, home) && !confinement.write.some((folder) => holds(folder, path));
	return {
		...confinement,
		read: [...new Set([...confinement.read, ...paths.filter(isSafe).flatMap(spellings).filter(isSafe)])],
	};
}

/** Throws if this machine has no sandbox, or if a setting is wrong. */
export async function confinementFor(copy: CopyToConfine, { stateDir, env, notes }: Machine): Promise<Confinement> {
	await requireSandbox(env);
	const { root, folder, allowed, gitConfig } = copy;
	const home = env.HOME || homedir();
	for (const host of allowed.hosts) {
		const problem = problemWithHost(host);
		if (problem) throw badSetting("hosts", host, problem);
	}
	const hide = [stateDir, agentDirOf(env)].flatMap(spellings);
	const [read, write] = [allowedPaths("read", allowed, home), allowedPaths("write", allowed, home)];
	for (const path of write) {
		if ([...hide, PACKAGE_ROOT].some((own) => holds(path, own) || holds(own, path)))
			throw badSetting("write", path, "would let an agent change pi-fleet's or Pi's own files");
		const inner = [...read, ...write].find((other) => other !== path && holds(path, other));
		if (inner) throw badSetting("write", path, `holds ${inner}, and that is allowed too`);
	}
	for (const path of [...read, ...write].filter((given) => !existsSync(given)))
		notes?.push(`The sandbox is allowed ${oneLine(path, 200)}, which does not exist on its machine.`);

	const privateFolder = join(folder, INNER_FOLDERS.private);
	makeDir(privateFolder);
	const confinement = {
		runner: { command: [process.execPath, ...daemonArgs("sandbox")], env: { ...unowned(env), HOME: home } },
		read: [...copy.read, gitConfig, ...read],
		write: [root, ...write],
		...{ hide, replace: {}, privateFolder, hosts: allowed.hosts },
		variables: [...KEPT_VARIABLES, ...allowed.variables],
		set: {
			[SANDBOX_VARIABLE]: "1",
			PI_FLEET_DIR: join(PRIVATE_FOLDER, INNER_FOLDERS.state),
			GIT_CONFIG_SYSTEM: gitConfig,
		},
	};
	// A PATH often leads into the checkout, whose ignored files stayed behind on purpose.
	const isPrivate = (path: string) =>
		sandboxedRootOf(path) !== undefined ||
		holds(stateDir, path) ||
		copy.originals.some((original) => holds(original, path) || holds(path, original));
	return alsoReading(confinement, [
		...nodePaths(home),
		...toolPaths(env, home, isPrivate),
		...packagePaths(PACKAGE_ROOT),
	]);
}

export const confineWorkspace = async (store: string, workspace: Workspace, machine: Machine): Promise<Confinement> =>
	confinementFor(await describeForSandbox(store, workspace), machine);
