import { join, resolve } from "node:path";
import type { Command } from "commander";
import type { Machine, RadiusState } from "../../protocol/api/machines.ts";
import type { Spread } from "../../protocol/api/membership.ts";
import { GIB } from "../../protocol/limits.ts";
import { oneLine } from "../../protocol/text.ts";
import { defaultStateDir } from "../../state/paths.ts";
import { action, repeatable, withConnection, withRadiusKey } from "../action.ts";
import { paint, tell } from "../output.ts";
import { readToken } from "../read-token.ts";
import { isOutOfSight } from "../views/out-of-sight.ts";
import { age, table } from "../views/table.ts";
import { runDaemon } from "./supervisor.ts";

const MODELS_SHOWN = 3;
const AT_BOOT = "To stay reachable after a reboot, install the unit that `pi-fleet service` prints.";

function row(machine: Machine, here: Machine | undefined, isUnknown: boolean): string[] {
	const { name, role, self, reachable, ssh, lastSeenAt, build, piVersion, gitVersion, models, room } = machine;
	const version = build && build !== here?.build ? `${machine.version}, another build` : machine.version;
	const away = isUnknown ? "not known here" : paint("red", `unreachable${lastSeenAt ? ` for ${age(lastSeenAt)}` : ""}`);
	const more = models && models.length > MODELS_SHOWN ? ` and ${models.length - MODELS_SHOWN} more` : "";
	const usable = models && (models.slice(0, MODELS_SHOWN).join(", ") || "none") + more;
	const state = self ? "this machine" : reachable ? paint("green", ssh ? "reachable by SSH" : "reachable") : away;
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
	if (status === "off") return "Radius is off. `pi-fleet add NAME --ssh DESTINATION` adds a machine without it.";
	return `Radius: ${status === "ok" ? `connected to ${oneLine(url ?? "")}` : status}`;
}

const urlsOf = (given: string[]): string[] => given.flatMap((urls) => urls.split(",").map((url) => url.trim()));

export const spreadLines = ({ acknowledged, pending }: Spread): string[] => [
	...(acknowledged.length > 0 ? [`Acknowledged by: ${acknowledged.join(", ")}`] : []),
	...(pending.length > 0 ? [`Not acknowledged by: ${pending.join(", ")}`] : []),
];

export function addMachineCommands(program: Command): void {
	const radiusCommand = program.command("radius").description("the relay between machines");
	radiusCommand
		.command("serve")
		.description("run radius in the foreground")
		.option("--listen <host:port>", "where to listen", "127.0.0.1:7433")
		.option("--nats <url>", "share one fleet with other radius processes through NATS")
		.option("--nats-creds <file>", "log in to NATS with this credentials file")
		.option("--nats-ca <file>", "demand TLS of NATS, and trust this certificate authority")
		.option("--nats-cert <file>", "show NATS this client certificate")
		.option("--nats-key <file>", "and this key")
		.option("--tls-cert <file>", "serve TLS with this certificate")
		.option("--tls-key <file>", "and this key")
		.option("--data-dir <dir>", "where it keeps its key and rosters (default: radius/ in the state directory)")
		.action(({ dataDir = join(defaultStateDir(process.env), "radius"), ...options }) =>
			runDaemon("radius", JSON.stringify({ ...options, dataDir: resolve(dataDir) })),
		);

	radiusCommand
		.command("use")
		.description("change the fleet's radius, or give it one; without PI_RADIUS_API_KEY, only this machine changes")
		.argument("<url...>")
		.action(
			action(async ({ args }) => {
				const told = await withRadiusKey((connection) => connection.call("useRadius", { radiusUrls: urlsOf(args) }));
				const byHand =
					told.pending.length > 0
						? ["Run this command on those too, or on an operator with PI_RADIUS_API_KEY set."]
						: [];
				return {
					fields: told,
					text: ["This machine now uses that radius.", ...spreadLines(told), ...byHand].join("\n"),
				};
			}),
		);

	program
		.command("init")
		.description("start a fleet with this machine as its first operator; needs PI_RADIUS_API_KEY")
		.requiredOption("--radius <url>", "the radius to use (repeatable, or comma-separated)", repeatable)
		.requiredOption("--name <name>", "this machine's name")
		.action(
			action<{ radius: string[]; name: string }>(async ({ options: { radius, name } }) => {
				const radiusUrls = urlsOf(radius);
				const machine = await withRadiusKey((connection) => connection.call("init", { name, radiusUrls }));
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
				const token = await readToken("pi-fleet invite", 2048);
				const machine = await withRadiusKey((connection) => connection.call("join", { name, token }));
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
				const problems = machines.flatMap(({ name, failure, problems = [] }) =>
					(failure ? [failure] : problems).map(({ message, remedy }) => oneLine(`${name}: ${message} ${remedy}`)),
				);
				const overview = table(
					["NAME", "ROLE", "STATE", "LOAD", "FREE", "TAGS", "PI-FLEET", "PI", "GIT", "MODELS"],
					machines.map((one) => row(one, machines[0], isOutOfSight(one, { machines, radius }))),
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
				const lines = [
					revocation.scope === "fleet"
						? `Revoked ${oneLine(name)}.`
						: `Revoked ${oneLine(name)} on this machine only. To revoke it everywhere, run this on the admin machine.`,
					...spreadLines(revocation),
				];
				return { fields: revocation, text: lines.join("\n") };
			}),
		);
}
