import { join, resolve } from "node:path";
import type { Command } from "commander";
import type { Machine, RadiusState } from "../../protocol/api/machines.ts";
import { GIB } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { defaultStateDir } from "../../state/paths.ts";
import { action, repeatable, usageError, withConnection } from "../action.ts";
import { paint, tell } from "../output.ts";
import { age, table } from "../views/table.ts";
import { runDaemon } from "./supervisor.ts";

const MODELS_SHOWN = 3;
const AT_BOOT = "To stay reachable after a reboot, install the unit that `pi-fleet service` prints.";

function row({
	name,
	role,
	self,
	reachable,
	lastSeenAt,
	version,
	piVersion,
	gitVersion,
	models,
	room,
}: Machine): string[] {
	const away = paint("red", `unreachable${lastSeenAt ? ` for ${age(lastSeenAt)}` : ""}`);
	const more = models && models.length > MODELS_SHOWN ? ` and ${models.length - MODELS_SHOWN} more` : "";
	const usable = models && (models.slice(0, MODELS_SHOWN).join(", ") || "none") + more;
	const state = self ? "this machine" : reachable ? paint("green", "reachable") : away;
	return [
		oneLine(name),
		role ?? "-",
		state,
		room ? `${room.load.toFixed(1)}/${room.cores}` : "-",
		room ? `${(room.freeBytes / GIB).toFixed(1)} GiB` : "-",
		...[room?.tags.join(",") || undefined, version, piVersion, gitVersion, usable].map((text) => oneLine(text ?? "-")),
	];
}

function radiusLine({ status, url, failure }: RadiusState): string {
	if (failure) return `Radius: ${oneLine(failure.message)} ${oneLine(failure.remedy)}`;
	if (status === "off") return "Radius is off. `pi-fleet init` starts a fleet, and `pi-fleet join` enters one.";
	return `Radius: ${status === "ok" ? `connected to ${oneLine(url ?? "")}` : status}`;
}

/** From stdin, so that it stays out of the process list and the shell's history. */
async function readToken(): Promise<string> {
	const { splitLines } = await import("../../protocol/lines.ts");
	if (process.stdin.isTTY) tell("Paste the token from `pi-fleet invite`, and press Enter:");
	let token = "";
	for await (const { bytes } of splitLines(process.stdin, 4096)) {
		token += new TextDecoder().decode(bytes).trim();
		if (token.length > 2048 || (token && process.stdin.isTTY)) break;
	}
	if (!token)
		throw usageError(
			"No token arrived on stdin.",
			"Run `pi-fleet invite` on the first machine, and paste what it prints.",
		);
	return token;
}

export function addMachineCommands(program: Command): void {
	program
		.command("radius")
		.description("the relay between machines")
		.command("serve")
		.description("run radius in the foreground")
		.option("--listen <host:port>", "where to listen", "127.0.0.1:7433")
		.option("--nats <url>", "share one fleet with other radius processes through NATS")
		.option("--tls-cert <file>", "serve TLS with this certificate")
		.option("--tls-key <file>", "and this key")
		.option("--data-dir <dir>", "where it keeps its key and rosters (default: radius/ in the state directory)")
		.action(({ dataDir = join(defaultStateDir(process.env), "radius"), ...options }) =>
			runDaemon("radius", JSON.stringify({ ...options, dataDir: resolve(dataDir) })),
		);

	program
		.command("init")
		.description("start a fleet with this machine as its first operator; needs PI_RADIUS_API_KEY")
		.requiredOption("--radius <url>", "the radius to use (repeatable, or comma-separated)", repeatable)
		.requiredOption("--name <name>", "this machine's name")
		.action(
			action<{ radius: string[]; name: string }>(async ({ options: { radius, name } }) => {
				const radiusUrls = radius.flatMap((urls) => urls.split(",").map((url) => url.trim()));
				const machine = await withConnection((connection) => connection.call("init", { name, radiusUrls }));
				return {
					fields: { machine },
					text: `This machine is now the operator "${machine.name}". Add another with \`pi-fleet invite\`.`,
				};
			}),
		);

	program
		.command("invite")
		.description("print a token that lets one machine join, within 10 minutes")
		.option("--operator", "let that machine drive the others, this one included")
		.action(
			action<{ operator?: boolean }>(async ({ options, json }) => {
				const role = options.operator ? "operator" : "worker";
				const invite = await withConnection((connection) => connection.call("invite", { role }));
				if (!json)
					tell(`On the new ${role}, run \`pi-fleet join --name NAME\` and paste this. It works once, for 10 minutes.`);
				return { fields: { ...invite, role }, text: invite.token };
			}),
		);

	program
		.command("join")
		.description("join a fleet with a token from stdin")
		.requiredOption("--name <name>", "this machine's name")
		.action(
			action<{ name: string }>(async ({ options: { name } }) => {
				const token = await readToken();
				const machine = await withConnection((connection) => connection.call("join", { name, token }));
				const control = `${machine.operators.join(", ")}, and any operator added later, can now run anything here as you.`;
				return {
					fields: { machine },
					text: `Joined as the ${machine.role} "${machine.name}".\n${control}\n${AT_BOOT}`,
				};
			}),
		);

	program
		.command("machines")
		.description("show the machines, with their roles, load, free memory, versions and usable models")
		.action(
			action(async ({ fleet }) => {
				const { machines, radius } = await fleet.machines();
				const problems = machines.flatMap(({ name, problems = [] }) =>
					problems.map(({ message, remedy }) => oneLine(`${name}: ${message} ${remedy}`)),
				);
				const overview = table(
					["NAME", "ROLE", "STATE", "LOAD", "FREE", "TAGS", "PI-FLEET", "PI", "GIT", "MODELS"],
					machines.map(row),
				);
				return { fields: { machines, radius }, text: [overview, "", ...problems, radiusLine(radius)].join("\n") };
			}),
		);

	program
		.command("revoke")
		.description("put a machine out of the fleet")
		.argument("<name>")
		.action(
			action(async ({ args: [name = ""] }) => {
				const revocation = await withConnection((connection) => connection.call("revoke", { name }));
				const { scope, acknowledged, pending } = revocation;
				const lines = [
					scope === "fleet"
						? `Revoked ${oneLine(name)}.`
						: `Revoked ${oneLine(name)} on this machine only. To revoke it everywhere, run this where \`init\` was run.`,
					`Acknowledged by: ${acknowledged.join(", ")}`,
					...(pending.length > 0 ? [`Not acknowledged by: ${pending.join(", ")}`] : []),
				];
				return { fields: revocation, text: lines.join("\n") };
			}),
		);
}
