import { Writable } from "node:stream";
import { stripVTControlCharacters } from "node:util";
import { anySignal } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import { DEFAULT_CHECK_SECONDS } from "../../protocol/job.ts";
import { KIB } from "../../protocol/limits.ts";
import type { Connection } from "../connection.ts";
import { exec } from "./exec.ts";

const KEPT_BYTES = 32 * KIB;

/** `output` is the end of what it printed, without colours. */
export type CheckRun = { command: string; passed: boolean; exitCode: number; output: string };

async function usualCheck(connection: Connection, instance: string, signal?: AbortSignal): Promise<string> {
	const { checking, lastCheck } = await connection.call("status", { instance }, signal);
	const setting = () => exec(connection, instance, ["git", "config", "--get", "pi-fleet.check"], { signal });
	const command = (checking ?? lastCheck)?.command ?? (await setting()).stdout.trim();
	if (command) return command;
	throw new FleetError("no_check", "Its last job had no check, and the git setting pi-fleet.check is not set.", {
		remedy: "Name a command, or set one with `git config pi-fleet.check 'npm test'`.",
	});
}

export async function runCheck(
	connection: Connection,
	instance: string,
	options: { command?: string; signal?: AbortSignal },
): Promise<CheckRun> {
	const command = options.command ?? (await usualCheck(connection, instance, options.signal));
	if (!command.trim()) throw new FleetError("bad_request", "The check is empty.");
	let kept = Buffer.alloc(0);
	const end = new Writable({
		write(chunk, _encoding, done) {
			kept = Buffer.concat([kept, chunk]).subarray(-KEPT_BYTES);
			done();
		},
	});
	const timeout = AbortSignal.timeout(DEFAULT_CHECK_SECONDS * 1000);
	const signal = anySignal([options.signal, timeout]);
	try {
		const { exitCode } = await exec(connection, instance, ["sh", "-c", command], { stdout: end, stderr: end, signal });
		return { command, passed: exitCode === 0, exitCode, output: stripVTControlCharacters(kept.toString()).trimEnd() };
	} catch (error) {
		if (!timeout.aborted) throw error;
		const remedy = "Run it with `pi-fleet exec`, which has no time limit.";
		throw new FleetError("timed_out", `The check was ended after ${DEFAULT_CHECK_SECONDS} seconds.`, { remedy });
	}
}
