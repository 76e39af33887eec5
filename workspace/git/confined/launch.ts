// Starts git inside bubblewrap, for a command that touches a sandboxed workspace. There are two kinds:
// - git in the workspace's own repository obeys the agent's settings, so it gets no more than the agent has.
// - git in a scratch repository runs no program. It is confined so that links and alternates lead nowhere.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { Writable } from "node:stream";
import { killGroup } from "../../../system/process-tree.ts";
import { bubblewrapArgs } from "../../../system/sandbox/bubblewrap.ts";
import { sandboxedRootOf } from "../../../system/sandbox/mark.ts";
import { cacheOfSandboxed, storeOf } from "../../store/sandboxed.ts";
import { borrowedBy, borrowing } from "../alternates.ts";
import { configEntry } from "../config-file.ts";
import { fromRaw } from "../paths.ts";
import { type Exchange, openExchange } from "./exchange.ts";
import { findPrograms } from "./programs.ts";

/** A filter that never ends, or a pipe in place of a file, would otherwise hold the workspace's lock for ever. */
const TIME_LIMIT_MS = 10 * 60 * 1000;
const SETTINGS_FILE = "/tmp/.gitconfig";
/** The machine's other settings may hold credentials. */
const SHARED_SETTING = /^(?:filter\.|pi-fleet\.|user\.(?:name|email)\n|core\.(?:autocrlf|eol|safecrlf)\n)/;
/** A landing passes all of the user's variables. Only those that pi-fleet sets, and the user's name, go in. */
const SHARED_VARIABLE =
	/^(?:LC_ALL|GITHEAD_\w+|GIT_(?:DIR|WORK_TREE|(?:INDEX|SHALLOW)_FILE|OBJECT_DIRECTORY|OPTIONAL_LOCKS|FLUSH|LITERAL_PATHSPECS|DEFAULT_REF_FORMAT|(?:AUTHOR|COMMITTER)_\w+))$/;

export type Command = {
	cwd: string;
	env: NodeJS.ProcessEnv;
	args: string[];
	/** The variables that hold settings of our own. */
	overrides: NodeJS.ProcessEnv;
	/** An empty scratch folder that the command writes files in. */
	output?: string;
	/** The raw records of `git config --list -z`, outside any repository. */
	machineSettings(): Promise<string[]>;
};

export type Launched = { child: ChildProcessWithoutNullStreams; exchange?: Exchange };

/** The roots of the sandboxed workspaces that git would read. With none, it needs no confinement. */
export function sandboxedRootsOf(cwd: string, env: NodeJS.ProcessEnv): string[] {
	const paths = [cwd, env.GIT_DIR, env.GIT_WORK_TREE, env.GIT_OBJECT_DIRECTORY, ...borrowedBy(env)];
	return [...new Set(paths.flatMap((path) => (path && sandboxedRootOf(path)) || []))];
}

/** A path in a workspace is never mounted by itself, since a link may lead it anywhere. */
const outside = (...paths: (string | undefined)[]): string[] =>
	paths.flatMap((path) => (path && !sandboxedRootOf(path) ? path : []));

async function sharedSettings({ machineSettings }: Command): Promise<string> {
	const shared = (await machineSettings()).filter((record) => SHARED_SETTING.test(record));
	const entries = shared.map((record) => {
		const [key = "", ...lines] = fromRaw(record).split("\n");
		return configEntry([key, lines.length > 0 ? lines.join("\n") : "true"]);
	});
	return entries.join("");
}

export async function launchConfined(command: Command): Promise<Launched> {
	const { cwd, env, args, output } = command;
	const roots = sandboxedRootsOf(cwd, env);
	const owner = sandboxedRootOf(env.GIT_DIR ?? cwd);
	const programs = findPrograms(roots.join(", "));
	const caches = (await Promise.all(roots.map(cacheOfSandboxed))).filter((cache) => cache !== undefined);
	const settings = owner ? await sharedSettings(command) : "";
	const [[index], [objects]] = [outside(env.GIT_INDEX_FILE), outside(env.GIT_OBJECT_DIRECTORY)];
	const exchange = owner && (index || objects) ? await openExchange(storeOf(owner), index, objects) : undefined;

	const borrowed = [...borrowedBy(env), ...caches, ...(exchange && objects ? [objects] : [])];
	const read = [...programs.read, ...roots, ...outside(env.GIT_WORK_TREE, ...borrowed)];
	const write = owner ? [owner, ...outside(exchange?.folder, output)] : outside(env.GIT_DIR, objects);
	// As the first process, git takes all that it started with it when it ends.
	const options = ["--new-session", "--as-pid-1", "--chdir", "/", "--file", "3", SETTINGS_FILE];
	// A mount inside a writable one would make that part read-only, or keep a rename from reaching it.
	const isCovered = (path: string) => write.some((folder) => path.startsWith(`${folder}/`));
	const mounts = {
		read: read.filter((path) => !write.includes(path) && !isCovered(path)),
		write: write.filter((path) => !isCovered(path)),
	};
	const child = spawn(
		programs.bubblewrap,
		[...bubblewrapArgs(mounts, options), "--", programs.git, "-C", cwd, ...args],
		{
			cwd: "/",
			detached: true,
			stdio: ["pipe", "pipe", "pipe", "pipe"],
			timeout: owner || sandboxedRootOf(cwd) ? TIME_LIMIT_MS : undefined,
			env: {
				...Object.fromEntries(Object.entries(env).filter(([name]) => SHARED_VARIABLE.test(name))),
				...command.overrides,
				...exchange?.env,
				...borrowing(borrowed),
				...{ PATH: programs.path, HOME: "/tmp", GIT_CONFIG_GLOBAL: SETTINGS_FILE, GIT_CONFIG_NOSYSTEM: "1" },
				// A fetch of a missing object would let the agent's programs write the answer of any command.
				...{ GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "" },
			},
		},
	);
	// bubblewrap forks, and its child does not die with it until it has been told to begin. It would hold the pipes for ever.
	child.once("exit", (_code, signal) => signal && killGroup(child));
	const settingsPipe = child.stdio[3];
	// If bubblewrap fails before it reads this, its exit code says why.
	if (settingsPipe instanceof Writable) settingsPipe.on("error", () => {}).end(settings);
	return { child, exchange };
}
