import type { FleetClient } from "../../client/fleet-client.ts";
import manifest from "../../package.json" with { type: "json" };
import type { Machine, RadiusState } from "../../protocol/api/machines.ts";
import { FleetError } from "../../protocol/errors.ts";
import { oneLine, plural } from "../../protocol/text.ts";
import { defaultStateDir, statePaths } from "../../state/paths.ts";
import { paint, type Report } from "../output.ts";
import { isOutOfSight } from "../views/out-of-sight.ts";
import { age, columns } from "../views/table.ts";
import * as local from "./checks.ts";
import { type Check, check, failed, ok, skipped, type Verdict, warning } from "./checks.ts";

const COLOURS = { ok: "green", warning: "yellow", failed: "red", skipped: "dim" } as const;
const RESTART = "Run `pi-fleet shutdown` there. The next command starts a new supervisor, and instances keep running.";

type Survey = { machines: Machine[]; radius: RadiusState };

function judgeRadius({ status, url, failure }: RadiusState): Verdict {
	if (status === "off") return skipped("not in use; only machines that SSH cannot reach need it");
	if (status === "ok") return ok(url ?? "connected");
	if (failure) return failed(failure.message, failure.remedy);
	return warning(`Still connecting to ${url}.`, "Run `pi-fleet doctor` again in a few seconds.");
}

function machineChecks(machine: Machine): Check[] {
	const { reachable, lastSeenAt, role, version, piVersion, gitVersion, models, coldStarts, problems = [] } = machine;
	const named = (verdict: Verdict) => ({ name: `machine ${machine.name}`, ...verdict });
	if (machine.failure) return [named(failed(machine.failure.message, machine.failure.remedy))];
	if (!reachable) {
		const { message, remedy } = new FleetError(
			"unreachable",
			lastSeenAt ? `Unreachable; last seen ${age(lastSeenAt)} ago.` : "Unreachable.",
		);
		return [named(failed(message, remedy))];
	}
	if (problems.length > 0) return problems.map(({ message, remedy }) => named(failed(message, remedy)));
	if (models?.length === 0) return [named(local.judgeModels(models))];
	if (version && version !== manifest.version) {
		const detail = `Its supervisor is pi-fleet ${version}, and this command is ${manifest.version}.`;
		return [named(warning(detail, `Upgrade the older one, as with \`pi-fleet upgrade ${machine.name}\`. ${RESTART}`))];
	}
	const facts = [
		role,
		piVersion && `Pi ${piVersion}`,
		gitVersion && `git ${gitVersion}`,
		models && plural(models.length, "model"),
	];
	const cold = coldStarts && !machine.self ? [warning(coldStarts.cause, coldStarts.fix)] : [];
	return [ok(facts.filter(Boolean).join(", ")), ...cold].map(named);
}

async function runChecks(fleet: FleetClient): Promise<Check[]> {
	const paths = statePaths(defaultStateDir(process.env));
	// A supervisor that starts makes its directory private, so this looks first.
	const permissions = await check("permissions", () => local.checkPermissions(paths));
	let survey = undefined as Survey | undefined;
	const [node, pi, git, config, supervisor] = await Promise.all([
		check("Node", local.checkNode),
		check("Pi", local.checkPi),
		check("git", local.checkGit),
		check("config", () => local.checkConfig(paths)),
		check("supervisor", async () => {
			const { instances, warnings } = await fleet.list();
			survey = await fleet.machines();
			if (warnings.length === 0) return ok(`running, with ${plural(instances.length, "instance")}`);
			return warning(warnings.join(" "), `Check the disk, and read ${paths.log}.`);
		}),
	]);
	const model = await check("model", async () => {
		if (pi.status !== "ok") return skipped("needs Pi");
		// The supervisor's list includes the keys from envCommand.
		const known = survey?.machines.find(({ self }) => self)?.models;
		return local.judgeModels(known?.length ? known : await local.modelsHere());
	});
	const radius = await check("radius", () => (survey ? judgeRadius(survey.radius) : skipped("needs the supervisor")));
	const starts = await check("starts", () =>
		pi.status === "ok" && config.status === "ok" ? local.checkStarts(paths) : skipped("needs Pi and the config"),
	);
	const sandbox = await check("sandbox", () =>
		config.status === "ok" ? local.checkSandbox(paths) : skipped("needs the config"),
	);
	const disk = await check("disk", () => local.checkDisk(paths));

	const checks = [node, pi, model, starts, git, sandbox, permissions, disk, config, supervisor, radius];
	const said = new Set(checks.map(({ detail }) => detail));
	// This machine gets a line of its own only for what its supervisor adds, such as a failing envCommand.
	const isNews = ({ status, detail }: Check) => status !== "ok" && !said.has(detail);
	const machines = (survey?.machines ?? [])
		.filter((one) => !survey || !isOutOfSight(one, survey))
		.flatMap((one) => machineChecks(one).filter((found) => !one.self || isNews(found)));
	// Reading agents loads a YAML parser, which other commands should not wait for.
	const { checkAgents } = await import("./agent-checks.ts");
	return [...checks, ...machines, ...checkAgents()];
}

export function checksView(checks: Check[]): string {
	const rows = checks.flatMap(({ name, status, detail, fix }) => [
		[paint(COLOURS[status], status), oneLine(name), oneLine(detail)],
		...(fix ? [["", "", `${paint("bold", "Fix:")} ${oneLine(fix)}`]] : []),
	]);
	return columns(rows);
}

export async function doctor(fleet: FleetClient): Promise<Report> {
	const checks = await runChecks(fleet);
	const failures = checks.filter(({ status }) => status === "failed").length;
	const remedy = "Apply each fix, then run `pi-fleet doctor` again.";
	const error =
		failures > 0 ? new FleetError("some_failed", `${plural(failures, "check")} failed.`, { remedy }) : undefined;
	return { fields: { checks }, text: checksView(checks), error };
}
