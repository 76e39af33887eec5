import { Argument, type Command } from "commander";
import type { NewAdmin } from "../../protocol/api/membership.ts";
import { KIB } from "../../protocol/limits.ts";
import { action, repeatable, withConnection, withRadiusKey } from "../action.ts";
import { type Report, tell } from "../output.ts";
import { readToken } from "../read-token.ts";
import type { AddFlags } from "../ssh/add.ts";
import { spreadLines } from "./machines.ts";

const describeFleet = ({ admin, members, operators }: NewAdmin): string =>
	`${admin} is the admin. The machines are ${members.join(", ")}, and ${operators.join(", ")} can drive them all.`;

/** The token alone goes to stdout, so that it can be piped to `admin accept`. */
function reportToken(fleet: NewAdmin, lines: string[], json: boolean): Report {
	if (!json) for (const line of [describeFleet(fleet), ...lines]) tell(line);
	return { fields: fleet, text: fleet.token };
}

export function addSshCommands(program: Command): void {
	program
		.command("add")
		.description("pair a machine that you can reach with ssh, as a worker")
		.argument("<name>")
		.requiredOption("--ssh <destination>", "what you give to ssh, such as gpu or me@host")
		.option("--install", "install pi-fleet and Pi there without asking, if they are missing")
		.option("--as <name>", "this machine's name, if it is in no fleet yet (default: its host name)")
		.option("--force", "take it out of the fleet that it is in")
		.action(action<AddFlags>(async (invocation) => (await import("../ssh/add.ts")).add(invocation)));

	program
		.command("__ssh", { hidden: true })
		.addArgument(new Argument("<what>").choices(["installed", "client", "peer"]))
		.action(async (what: string) => (await import("../ssh/far-end.ts")).farEnd(what));
}

export function addMembershipCommands(program: Command): void {
	program
		.command("upgrade")
		.description("bring other machines to this build; their instances keep running")
		.argument("[machine...]")
		.option("--all", "every other machine")
		.action(action<{ all?: boolean }>(async (invocation) => (await import("../upgrade.ts")).upgrade(invocation)));

	program
		.command("leave")
		.description("take this machine out of its fleet; its instances stay")
		.option("--force", "even if it is the admin")
		.action(
			action<{ force?: boolean }>(async ({ options }) => {
				const left = await withConnection((connection) => connection.call("leave", options));
				const revoke = left.admin ? ` To free its name, run \`pi-fleet revoke ${left.name}\` on ${left.admin}.` : "";
				return { fields: left, text: `This machine has left the fleet.${revoke}` };
			}),
		);

	const admin = program.command("admin").description("move, replace or recover the key that signs the fleet's roster");
	admin
		.command("hand-over")
		.description("make an operator the admin, under a new key; name this machine to replace its key")
		.argument("<machine>")
		.action(
			action(async ({ args: [to = ""], json }) => {
				const fleet = await withRadiusKey((connection) => connection.call("handOver", { to }));
				if (fleet.pending.length === 0)
					return { fields: fleet, text: [describeFleet(fleet), ...spreadLines(fleet)].join("\n") };
				return reportToken(
					fleet,
					[...spreadLines(fleet), "On each of those, run `pi-fleet admin accept` and paste this."],
					json,
				);
			}),
		);

	admin
		.command("recover")
		.description("make this machine the admin, and put the lost one out of the fleet")
		.option("--without <machine>", "put this one out too (repeatable)", repeatable)
		.action(
			action<{ without?: string[] }>(async ({ options: { without = [] }, json }) => {
				const fleet = await withRadiusKey((connection) => connection.call("recoverFleet", { without }));
				return reportToken(fleet, ["On each other machine, run `pi-fleet admin accept` and paste this."], json);
			}),
		);

	admin
		.command("token")
		.description("print the token for `admin accept` again")
		.action(
			action(async ({ json }) =>
				reportToken(await withConnection((connection) => connection.call("adminToken", {})), [], json),
			),
		);

	admin
		.command("accept")
		.description("trust the new admin whose token is on stdin")
		.action(
			action(async () => {
				const token = await readToken("pi-fleet admin token", 128 * KIB);
				const fleet = await withConnection((connection) => connection.call("acceptToken", { token }));
				return { fields: fleet, text: describeFleet(fleet) };
			}),
		);
}
