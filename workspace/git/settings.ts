import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { CarriedConfig, RefName, RemoteUrl, type RepositoryState } from "../../protocol/workspace.ts";
import { reach } from "../../system/sandbox/reach.ts";
import { mayName } from "../store/sandboxed.ts";
import type { Checkout, Repository } from "./checkout.ts";
import { Git } from "./git.ts";
import { fromRaw, unlessMissing } from "./paths.ts";

/** Every value of every git setting, the one that wins last. */
export type GitSettings = Map<string, string[]>;

export type GitSetting = readonly [key: string, value: string];

export async function readSettings({ git }: Pick<Checkout, "git">): Promise<GitSettings> {
	const settings: GitSettings = new Map();
	const records = await git.records(["config", "--list", "--show-scope", "-z"]);
	for (let at = 0; at < records.length; at += 2) {
		// Those of the command line are ours, and turn hooks off.
		if (records[at] === "command") continue;
		const [key = "", ...lines] = fromRaw(records[at + 1] ?? "").split("\n");
		settings.set(key, [...(settings.get(key) ?? []), lines.length > 0 ? lines.join("\n") : "true"]);
	}
	return settings;
}

export const setting = (settings: GitSettings, key: string): string | undefined => settings.get(key)?.at(-1);

export const listSettings = (settings: GitSettings): GitSetting[] =>
	[...settings].flatMap(([key, values]) => values.map((value): GitSetting => [key, value]));

/** The settings that git has on this machine outside any repository. */
export const machineSettings = (signal: AbortSignal): Promise<GitSettings> =>
	readSettings({ git: new Git("/", signal, { GIT_DIR: "/dev/null" }) });

/** The settings that a checkout has beyond the machine's, such as its own and those of a conditional include. */
export function ownSettings(settings: GitSettings, machine: GitSettings): GitSettings {
	const own = [...settings].map(([key, values]) => {
		const firstOwn = values.findIndex((value, at) => value !== machine.get(key)?.[at]);
		return [key, firstOwn < 0 ? [] : values.slice(firstOwn)] as const;
	});
	return new Map(own.filter(([, values]) => values.length > 0));
}

export const isOn = (value: string | undefined): boolean => /^(?:true|yes|on|1)$/i.test(value ?? "");

export const requiredFilters = (settings: GitSettings): string[] =>
	[...settings.keys()].flatMap(
		(key) => (isOn(setting(settings, key)) && /^filter\.(.+)\.required$/.exec(key)?.[1]) || [],
	);

export function lfsObjects(settings: GitSettings, { root, repository }: Checkout): string {
	const objectsIn = (storage: string) => resolve(repository?.commonDirectory ?? root, storage, "objects");
	const configured = objectsIn(setting(settings, "lfs.storage") ?? "lfs");
	return mayName(root, configured) ? configured : objectsIn("lfs");
}

export const isPartialClone = (settings: GitSettings): boolean =>
	settings.keys().some((key) => /^(?:remote\..+\.promisor|extensions\.partialclone)$/.test(key));

export function carriedConfig(settings: GitSettings): CarriedConfig {
	const carried = Object.entries(CarriedConfig.shape).flatMap(([key, schema]) => {
		let value = setting(settings, key);
		if (key.startsWith("core."))
			value = value
				?.toLowerCase()
				.replace(/^(?:yes|on|1)$/, "true")
				.replace(/^(?:no|off|0|)$/, "false");
		return value !== undefined && schema.safeParse(value).success ? [[key, value]] : [];
	});
	return CarriedConfig.parse(Object.fromEntries(carried));
}

/** Returns undefined for a URL that cannot travel. */
function withoutCredentials(url: string | undefined, root: string): string | undefined {
	if (!url) return undefined;
	const bare = (url.includes(":") ? url : resolve(root, url))
		// Over HTTP a token may stand in the user's place, or in the query. SSH needs its user.
		.replace(/^(https?:\/\/)(?:[^/]*@)?([^?#]*).*$/s, "$1$2")
		.replace(/^(\w+:\/\/[^/:@]*):[^/]*@/, "$1@");
	// What is left of a password that holds a bare slash does not parse.
	if (/^(?:https?:|(?:ssh|git):\/\/.*:.*@)/s.test(bare) && !URL.canParse(bare)) return undefined;
	return RemoteUrl.safeParse(bare).data;
}

export function carriedRemotes(settings: GitSettings, root: string) {
	const remotes: RepositoryState["remotes"] = [];
	const dropped: string[] = [];
	for (const [key, [first]] of settings) {
		const name = /^remote\.(.+)\.url$/.exec(key)?.[1];
		if (!name) continue;
		const url = withoutCredentials(first, root);
		const pushUrl = withoutCredentials(settings.get(`remote.${name}.pushurl`)?.[0], root);
		if (url && RefName.safeParse(name).success) remotes.push({ name, url, ...(pushUrl && { pushUrl }) });
		else dropped.push(name);
	}
	return { remotes, dropped };
}

export const readText = async (path: string): Promise<string> =>
	(await unlessMissing(reach(path, (file) => readFile(file, "utf8")))) ?? "";

/** The ignore rules and attributes that live outside the tree. The repository's come last, and so win. */
export async function localRules(settings: GitSettings, root: string, { commonDirectory }: Repository) {
	const read = async (key: string, globalName: string, localName: string) => {
		const usual = join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git", globalName);
		const global = setting(settings, key)?.replace(/^~(?=\/)/, homedir()) ?? usual;
		const texts = [
			global && mayName(root, global) && (await readText(resolve(root, global))),
			await readText(join(commonDirectory, "info", localName)),
		];
		return texts.filter(Boolean).join("\n");
	};
	return {
		exclude: await read("core.excludesfile", "ignore", "exclude"),
		attributes: await read("core.attributesfile", "attributes", "attributes"),
	};
}
