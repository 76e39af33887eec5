// Pi's own installer keeps its releases in AGENT_DIR/install, and puts the shell script AGENT_DIR/bin/pi on the PATH.
// A script cannot be preloaded, so we do what it does and run the release ourselves.
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import * as z from "zod";
import { parseJson } from "../protocol/lines.ts";
import type { Environment } from "./environment.ts";

const ROOT_VARIABLE = "PI_MANAGED_INSTALL_ROOT";
const MAX_LAUNCHER_BYTES = 16_384;
const Marker = z.object({
	kind: z.literal("pi-managed-install"),
	schemaVersion: z.literal(1),
	layout: z.literal("releases-v1"),
});

/** What each line of the installer's script looks like. Any other line may do something that we would leave out. */
const STOCK_LINES = [
	/^(#.*|fi|done|esac|;;|exit \d+|)$/,
	/^(if|while|case) .*\$(0|pi_)/,
	/^(\S+\) *)?(pi_\w+=.*|printf .*>&2)?$/,
	/^(PATH=\$pi_node_bin:\$PATH|PI_MANAGED_INSTALL_ROOT=\$pi_agent_dir\/install)$/,
	/^export (PATH|PI_MANAGED_INSTALL_ROOT)$/,
	/^exec "\$pi_release_bin" "\$@"$/,
];

function isManagedRoot(root: string): boolean {
	const marker = join(root, "managed-install.json");
	return existsSync(marker) && Marker.safeParse(parseJson(new TextDecoder().decode(readFileSync(marker)))).success;
}

/** The script of the current release, if `launcher` is the real path of the installer's script and nobody has edited it. */
export function releaseBehind(launcher: string): string | undefined {
	const root = join(dirname(launcher), "../install");
	try {
		if (!isManagedRoot(root) || statSync(launcher).size > MAX_LAUNCHER_BYTES) return undefined;
		const text = readFileSync(launcher, "utf8");
		const isStock = text.split("\n").every((line) => STOCK_LINES.some((pattern) => pattern.test(line.trim())));
		if (!isStock || !text.includes('exec "$pi_release_bin"')) return undefined;
		const version = readFileSync(join(root, "current-version"), "utf8").trim();
		return realpathSync(join(root, "releases", version, "node_modules/.bin/pi"));
	} catch {
		// The script itself reports a damaged installation.
		return undefined;
	}
}

/** Adds what the installer's script sets, when `script` is part of a release that it installed. */
export function withLauncherVariables(script: string, env: Environment): Environment {
	const root = script.match(/^(.*\/install)\/releases\/[^/]+\/node_modules\//)?.[1];
	if (!root || !isManagedRoot(root)) return env;
	// The Node that the installer downloads is on no shell's PATH, and `pi install` needs its npm.
	const nodeBin = join(env.XDG_DATA_HOME || `${env.HOME}/.local/share`, "pi-node/current/bin");
	const directories = env.PATH?.split(delimiter) ?? [];
	const addsNode = existsSync(join(nodeBin, "node")) && !directories.includes(nodeBin);
	return { ...env, [ROOT_VARIABLE]: root, ...(addsNode && { PATH: [nodeBin, ...directories].join(delimiter) }) };
}
