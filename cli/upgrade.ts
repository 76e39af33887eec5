import manifest from "../package.json" with { type: "json" };
import { archivePackage, readBuildId } from "../pi/package-archive.ts";
import { FleetError } from "../protocol/errors.ts";
import { KIB } from "../protocol/limits.ts";
import { oneLine, plural } from "../protocol/text.ts";
import { type Invocation, usageError, withConnection } from "./action.ts";
import type { Report } from "./output.ts";

const CHUNK_BYTES = 64 * KIB;

async function* inChunks(bytes: Buffer): AsyncGenerator<Uint8Array<ArrayBuffer>> {
	for (let start = 0; start < bytes.length; start += CHUNK_BYTES)
		yield Uint8Array.from(bytes.subarray(start, start + CHUNK_BYTES));
}

/** One machine that fails does not stop the others. */
export async function upgrade({
	fleet,
	args,
	options: { all = false },
}: Invocation<{ all?: boolean }>): Promise<Report> {
	if (all === args.length > 0) throw usageError("upgrade takes the names of machines, or --all.");
	const names = all
		? (await fleet.machines()).machines.filter(({ self }) => !self).map(({ name }) => name)
		: [...new Set(args)];
	const build = { version: manifest.version, build: readBuildId() };
	const archive = await archivePackage();

	async function upgradeOne(machine: string) {
		try {
			const { before } = await withConnection(async (connection) =>
				(await connection.open()).upload("upgrade", { ...build, machine }, inChunks(archive)),
			);
			return { machine, status: before.build === build.build ? "current" : "upgraded", before };
		} catch (error) {
			return { machine, status: "failed", error: FleetError.from(error).toFailure() };
		}
	}

	const results = await Promise.all(names.map(upgradeOne));
	const lines = results.map(({ machine, status, error }) =>
		oneLine(
			`${machine}: ${error ? `${error.message} ${error.remedy}` : status === "current" ? "has this build already" : `upgraded to this build of ${build.version}`}`,
		),
	);
	const { length } = results.filter(({ error }) => error);
	const remedy = "Each line above says what to do.";
	const error =
		length > 0
			? new FleetError("some_failed", `${plural(length, "machine")} could not be upgraded.`, { remedy })
			: undefined;
	return { fields: { ...build, results }, text: lines.join("\n") || "There is no other machine.", error };
}
