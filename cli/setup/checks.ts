// What `doctor` can find out about this machine without a supervisor.
import { accessSync, constants, existsSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import * as z from "zod";
import { definedVariables } from "../../pi/environment.ts";
import { whyStartsAreCold } from "../../pi/launcher/cold-starts.ts";
import { locatePi } from "../../pi/locate.ts";
import { usableModels } from "../../pi/usable-models.ts";
import { FleetError } from "../../protocol/errors.ts";
import { formatBytes, MIB } from "../../protocol/limits.ts";
import { plural } from "../../protocol/text.ts";
import { requireSandbox } from "../../sandbox/availability.ts";
import { configWarnings, readConfig } from "../../state/config.ts";
import type { StatePaths } from "../../state/paths.ts";
import { diskUse } from "../../system/disk-use.ts";
import { checkGit as gitVersion } from "../../workspace/git/git.ts";
import { quoteWithin } from "./shell-words.ts";

export const Check = z.object({
	name: z.string(),
	status: z.enum(["ok", "warning", "failed", "skipped"]),
	detail: z.string(),
	fix: z.string().optional(),
});
export type Check = z.infer<typeof Check>;
export type Verdict = Omit<Check, "name">;

const PATIENCE_MS = 30_000;
const MEASURING_MS = 5_000;
const LOW_DISK_BYTES = 500 * MIB;

export const ok = (detail: string): Verdict => ({ status: "ok", detail });
export const skipped = (detail: string): Verdict => ({ status: "skipped", detail });
export const warning = (detail: string, fix: string): Verdict => ({ status: "warning", detail, fix });
export const failed = (detail: string, fix: string): Verdict => ({ status: "failed", detail, fix });

/** A check that throws has failed, and the error's remedy is its fix. */
export async function check(name: string, look: () => Verdict | Promise<Verdict>): Promise<Check> {
	try {
		return { name, ...(await look()) };
	} catch (error) {
		const { message, remedy } = FleetError.from(error);
		return { name, ...failed(message, remedy) };
	}
}

/** bin/pi-fleet.cjs has already refused a Node that is too old. */
export const checkNode = (): Verdict => ok(`${process.versions.node} at ${process.execPath}`);

export async function checkPi(): Promise<Verdict> {
	const { version, path } = await locatePi(definedVariables(process.env));
	return ok(`${version} at ${path}`);
}

export async function checkStarts({ config }: StatePaths): Promise<Verdict> {
	const pi = await locatePi(definedVariables(process.env));
	const cold = whyStartsAreCold(pi, readConfig(config).warmSpares, config);
	return cold ? warning(cold.cause, cold.fix) : ok("warm");
}

export const checkGit = async (): Promise<Verdict> => ok(await gitVersion(AbortSignal.timeout(PATIENCE_MS)));

/** A machine without one is at fault only if its setting asks for one. */
export async function checkSandbox({ config }: StatePaths): Promise<Verdict> {
	const isDefault = readConfig(config).sandbox;
	try {
		await requireSandbox(process.env);
		return ok(isDefault ? "available, and the default here" : "available with --sandbox");
	} catch (error) {
		const { message, remedy } = FleetError.from(error);
		return isDefault ? failed(message, remedy) : skipped(`${message} ${remedy}`);
	}
}

export function checkConfig({ config }: StatePaths): Verdict {
	if (!existsSync(config)) return ok("the defaults");
	const warnings = configWarnings(config);
	return warnings.length > 0 ? failed(warnings.join(" "), "Correct the name, or remove the setting.") : ok(config);
}

export async function checkDisk({ dir, workspaces, sessions }: StatePaths): Promise<Verdict> {
	if (!existsSync(dir)) return skipped("needs the state directory");
	const signal = AbortSignal.timeout(MEASURING_MS);
	const [copies = 0, conversations = 0] = await Promise.all(
		[workspaces, sessions].map((path) => diskUse(path, signal)),
	);
	const { bavail, bsize } = statfsSync(dir);
	const used = `${formatBytes(copies)} in workspaces, ${formatBytes(conversations)} in sessions`;
	const detail = `${signal.aborted ? "at least " : ""}${used}, ${formatBytes(bavail * bsize)} free`;
	return bavail * bsize < LOW_DISK_BYTES
		? warning(detail, "Run `pi-fleet gc`, or make room on that disk.")
		: ok(detail);
}

/** The models that Pi has a key for, in this shell. */
export async function modelsHere(): Promise<string[]> {
	const env = definedVariables(process.env);
	return (await usableModels(await locatePi(env), env)).models;
}

export function judgeModels(models: string[]): Verdict {
	if (models.length === 0) {
		return failed(
			"Pi has no API key for any model.",
			"Use /login in Pi, set a provider's API key, or supply one with envCommand in config.json.",
		);
	}
	return ok(`${plural(models.length, "model")}: ${models.slice(0, 3).join(", ")}${models.length > 3 ? ", …" : ""}`);
}

export function checkPermissions({ dir, config }: StatePaths): Verdict {
	let existing = dir;
	while (!existsSync(existing)) existing = dirname(existing);
	const word = quoteWithin("", existing);
	const stats = statSync(existing);
	const elsewhere = "or set PI_FLEET_DIR to another directory.";
	if (!stats.isDirectory()) return failed(`${existing} is not a directory.`, `Move it away, ${elsewhere}`);
	if (existing === dir && stats.uid !== process.getuid?.())
		return failed(`${dir} belongs to another user.`, `Run \`sudo chown -R "$USER" ${word}\`, ${elsewhere}`);
	try {
		accessSync(existing, constants.R_OK | constants.W_OK | constants.X_OK);
	} catch {
		return failed(`${existing} cannot be written.`, `Run \`chmod u+rwx ${word}\`, ${elsewhere}`);
	}
	if (existing !== dir) return ok(`${dir} can be created`);
	if (stats.mode & 0o077) return failed(`${dir} is open to other users.`, `Run \`chmod 700 ${word}\`.`);
	// It names commands to run, and may be a link to somewhere less private.
	if ((statSync(config, { throwIfNoEntry: false })?.mode ?? 0) & 0o002)
		return failed(`Other users can change ${config}.`, `Run \`chmod 600 ${quoteWithin("", config)}\`.`);
	return ok(`${dir} is private`);
}
