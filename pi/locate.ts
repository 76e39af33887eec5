import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { findPackageJSON } from "node:module";
import { delimiter, dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { FleetError, messageOf } from "../protocol/errors.ts";
import type { Environment } from "./environment.ts";
import { releaseBehind } from "./managed-install.ts";

export const PI_PACKAGE = "@earendil-works/pi-coding-agent";
/** The oldest that the tests run. Before 1.8.0 there is no `appendUsage`, which subagents count their cost with. */
export const OLDEST_PI = "1.9.1";

export type PiProgram = {
	/** The real path of Pi's script, binary or wrapper. */
	path: string;
	version: string;
};

export const isScript = (path: string): boolean => /\.[cm]?js$/.test(path);

/** A script runs on our own Node, since the `node` on the PATH may be too old for it. */
export const commandFor = (path: string, args: readonly string[]): [file: string, args: string[]] =>
	isScript(path) ? [process.execPath, [path, ...args]] : [path, [...args]];

/** PI_FLEET_PI, else `pi` on the PATH, else the copy installed beside pi-fleet. */
export async function locatePi(env: Environment): Promise<PiProgram> {
	const named = env.PI_FLEET_PI;
	const found = named ? (named.includes("/") ? named : onPath(named, env)) : (onPath("pi", env) ?? installedPeer());
	if (!found || !existsSync(found)) {
		throw new FleetError(
			"pi_not_found",
			named ? `PI_FLEET_PI names ${named}, which does not exist.` : "Pi is not installed.",
		);
	}
	const real = realpathSync(found);
	const path = releaseBehind(real) ?? real;
	const version = packagedVersion(path) ?? (await reportedVersion(path, env));
	if (isOlder(version, OLDEST_PI)) {
		throw new FleetError("pi_too_old", `${path} is Pi ${version}, and pi-fleet needs ${OLDEST_PI} or newer.`);
	}
	return { path, version };
}

function isOlder(version: string, than: string): boolean {
	const ours = version.split(".").map((part) => Number.parseInt(part, 10));
	const differences = than.split(".").map((part, index) => (ours[index] ?? 0) - Number(part));
	return (differences.find(Boolean) ?? 0) < 0;
}

function onPath(name: string, env: Environment): string | undefined {
	const directories = (env.PATH ?? "").split(delimiter).filter(Boolean);
	return directories.map((directory) => resolve(directory, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
	try {
		accessSync(path, constants.X_OK);
		return statSync(path).isFile();
	} catch {
		return false;
	}
}

function installedPeer(): string | undefined {
	try {
		const manifest = findPackageJSON(PI_PACKAGE, import.meta.url);
		return manifest && join(dirname(manifest), JSON.parse(readFileSync(manifest, "utf8")).bin.pi);
	} catch {
		return undefined;
	}
}

/** Reading the manifest saves starting Pi just to ask. */
function packagedVersion(path: string): string | undefined {
	const manifest = isScript(path) ? findPackageJSON(pathToFileURL(path)) : undefined;
	if (!manifest?.endsWith("package.json")) return undefined;
	const { name, version } = JSON.parse(readFileSync(manifest, "utf8"));
	return String(name).endsWith("/pi-coding-agent") ? version : undefined;
}

const reportedVersions = new Map<string, string>();

async function reportedVersion(path: string, env: Environment): Promise<string> {
	const key = `${path}:${statSync(path).mtimeMs}`;
	const known = reportedVersions.get(key);
	if (known) return known;
	const { stdout } = await promisify(execFile)(...commandFor(path, ["--version"]), { env, timeout: 30_000 }).catch(
		(error) => {
			throw new FleetError("pi_not_found", `${path} does not run: ${messageOf(error).trim()}`);
		},
	);
	const version = stdout.match(/\d+\.\d+\.\d+/)?.[0];
	if (!version) throw new FleetError("pi_not_found", `${path} is not Pi: --version printed no version.`);
	reportedVersions.set(key, version);
	return version;
}
