// `pi-fleet add`: readies a machine over SSH, has the supervisor pair it, and shows its `doctor`.
import { hostname } from "node:os";
import { createInterface } from "node:readline/promises";
import * as z from "zod";
import { MachineName, sameName } from "../../mesh/roster.ts";
import { LIST_INSTALLED, OWN_FOLDER } from "../../mesh/ssh/scripts.ts";
import { runOverSsh } from "../../mesh/ssh/ssh.ts";
import { definedVariables } from "../../pi/environment.ts";
import { locatePi, PI_PACKAGE } from "../../pi/locate.ts";
import { archivePackage, UNPACK_PACKAGE } from "../../pi/package-archive.ts";
import { SshDestination } from "../../protocol/api/membership.ts";
import { FleetError } from "../../protocol/errors.ts";
import { MIB } from "../../protocol/limits.ts";
import { parseJson, splitLines } from "../../protocol/lines.ts";
import { oneLine, shellWord } from "../../protocol/text.ts";
import { type Invocation, usageError, withConnection } from "../action.ts";
import { type Report, tell } from "../output.ts";
import { Check } from "../setup/checks.ts";
import { checksView } from "../setup/doctor.ts";

export type AddFlags = { ssh: string; as?: string; install?: boolean; force?: boolean };

const LOGIN_MS = 30_000;
const PERSON_MS = 300_000;

const INSTALL_FLEET = `target="$own/package"
${UNPACK_PACKAGE}
mkdir -p "$own/bin"
ln -sf ../package/bin/pi-fleet.cjs "$own/bin/pi-fleet"
echo installed`;

/** Pi's other two packages go beside it, where `top` and `attach` find them. */
const installPi = (version: string) => `set -e
mkdir -p "$own/bin"
npm install --prefix "$own" --ignore-scripts --no-audit --no-fund --loglevel=error ${[PI_PACKAGE, "@earendil-works/pi-ai", "@earendil-works/pi-tui"].map((name) => shellWord(`${name}@${version}`)).join(" ")} >&2 </dev/null
ln -sf ../node_modules/.bin/pi "$own/bin/pi"
echo installed`;

/** Returns the script's first line. It does not wait for the end, which a job from a start-up file could put off for ever. */
async function askOver(
	destination: string,
	script: string,
	{ input, interactive = false }: { input?: Buffer; interactive?: boolean } = {},
) {
	const signal = AbortSignal.timeout(interactive ? PERSON_MS : LOGIN_MS);
	const stream = await runOverSsh(destination, script, { env: process.env, signal, interactive });
	stream.end(input);
	for await (const { bytes } of splitLines(stream, MIB)) return new TextDecoder().decode(bytes);
	return "";
}

async function requireConsent(missing: string[], { ssh, install }: AddFlags): Promise<void> {
	if (install) return;
	const lacks = `${oneLine(ssh)} needs ${missing.join(" and ")}.`;
	if (process.stdin.isTTY) {
		const terminal = createInterface({ input: process.stdin, output: process.stderr });
		const answer = await terminal
			.question(`${lacks} Install in ~/${OWN_FOLDER} there? [Y/n] `)
			.catch(() => "no")
			.finally(() => terminal.close());
		if (/^(y|yes|)$/i.test(answer.trim())) return;
	}
	throw new FleetError("not_installed", lacks, {
		remedy: `Add --install to put what is missing in ~/${OWN_FOLDER} there.`,
	});
}

/** Returns the names of what it installed. */
async function installMissing(flags: AddFlags): Promise<string[]> {
	const { ssh } = flags;
	const found = (await askOver(ssh, LIST_INSTALLED, { interactive: process.stdin.isTTY })).split(" ");
	const missing = ["pi-fleet", "Pi"].filter((name) => !found.includes(name.toLowerCase()));
	if (missing.length > 0) await requireConsent(missing, flags);
	if (missing.includes("pi-fleet")) {
		tell("Sending this build of pi-fleet");
		await askOver(ssh, INSTALL_FLEET, { input: await archivePackage() });
	}
	if (missing.includes("Pi")) {
		const { version = "latest" } = await locatePi(definedVariables(process.env)).catch(() => ({ version: undefined }));
		tell(`Installing Pi ${version} with npm`);
		await askOver(ssh, installPi(version));
	}
	return missing;
}

/** Two machines often have one host name, such as `localhost`. */
function defaultName(other: string): string {
	const name = MachineName.safeParse(hostname().split(".")[0]?.toLowerCase()).data;
	return name && !sameName(name, other) ? name : "home";
}

export async function add({ args: [name = ""], options }: Invocation<AddFlags>): Promise<Report> {
	const { ssh: destination, as: self = defaultName(name), force } = options;
	const badName = [name, self].find((one) => !MachineName.safeParse(one).success);
	if (badName !== undefined)
		throw new FleetError("bad_machine_name", `"${oneLine(badName, 80)}" cannot be the name of a machine.`);
	if (options.as && sameName(name, self))
		throw usageError("--as names this machine, so it must differ from the other's name.");
	if (!SshDestination.safeParse(destination).success)
		throw usageError(
			"--ssh takes one destination, such as gpu or me@host.",
			"Put options in ~/.ssh/config, or write ssh://me@host:2222.",
		);

	const installed = await installMissing(options);
	const machine = await withConnection((connection) =>
		connection.call("addMachine", { name, destination, self, force }),
	);
	tell(`Paired. Checking ${name}`);
	const said = await askOver(destination, "pi-fleet doctor --json </dev/null | tr -d '\\n'; echo").catch(() => "");
	const { checks = [] } = z.object({ checks: z.array(Check) }).safeParse(parseJson(said)).data ?? {};
	const isOwn = (check: Check) => !check.name.startsWith("machine ") || check.name === `machine ${machine.name}`;
	const isReady = checks.length > 0 && checks.filter(isOwn).every(({ status }) => status !== "failed");
	const lines = [
		checksView(checks),
		`${machine.name} is now ${machine.role === "worker" ? "a worker" : "an operator"}, reached over SSH from ${machine.self}.`,
		installed.length > 0 && `To run ${installed.join(" or ")} there yourself, add ~/${OWN_FOLDER}/bin to its PATH.`,
		isReady
			? `Try \`pi-fleet spawn --on ${machine.name}\`.`
			: "It is not ready for instances. Apply any fixes there, then run `pi-fleet doctor` here.",
	];
	return { fields: { machine, installed, checks }, text: lines.filter(Boolean).join("\n") };
}
