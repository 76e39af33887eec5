// Makes docs/top.svg from a real run: three supervisors paired through radius, real Pis, and `top` in tmux.
// Only the model is scripted. Run it with `node scripts/build.ts && node scripts/top-picture.ts`.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { FleetClient } from "../client/index.ts";
import { FLEET_BIN, makeScratchHome, type ScratchHome } from "../demo/scratch-home.ts";
import { type Script, ScriptedModel } from "../demo/scripted-model.ts";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { screenToSvg } from "./screen-svg.ts";
import { Tmux } from "./tmux.ts";

const [COLUMNS, ROWS] = [104, 15];
const EXPECTED = /1 asking · 2 unread · 3 working.*running bash/s;
const GUARD = `export default (pi) => pi.on("tool_call", async (_, { ui }) => {
	if (!(await ui.confirm("Run the migration on staging?", ""))) return { block: true };
});`;

/** A prompt here is what the model is to do, and how many thousand tokens it is to count for it. */
const script: Script = (turn) => {
	const [act, thousands] = turn.prompt.split(" ");
	turn.usage = { prompt_tokens: Number(thousands) * 1000, completion_tokens: Number(thousands) * 100 };
	if (act === "work") turn.callTool("bash", { command: "sleep 600" });
	else if (act === "write") turn.say("Here is");
	else if (act === "fail") turn.fail(400, "invalid request");
	else turn.reply("Done.");
};

const model = await ScriptedModel.start(script);
const [laptop, studio, rack] = [makeScratchHome(model), makeScratchHome(model), makeScratchHome(model)];
const key = { PI_RADIUS_API_KEY: randomUUID() };
const radius = spawn(process.execPath, [FLEET_BIN, "radius", "serve", "--listen", "127.0.0.1:0"], {
	env: { ...laptop.env, ...key },
	stdio: ["ignore", "pipe", "ignore"],
});
const fleet = new FleetClient({ env: laptop.env });
const tmux = new Tmux(join(laptop.home, "terminal"), laptop.env);

const run = ({ env }: ScratchHome, args: string[], input = "") =>
	execFileSync(process.execPath, [FLEET_BIN, ...args], {
		env: { ...env, ...key },
		input,
		stdio: "pipe",
		encoding: "utf8",
	});

async function pairMachines(): Promise<void> {
	const url = String(await once(radius.stdout, "data")).match(/http\S+/)?.[0] ?? "";
	run(laptop, ["init", "--radius", url, "--name", "laptop"]);
	run(studio, ["join", "--name", "studio"], run(laptop, ["invite"]));
	run(rack, ["join", "--name", "rack"], run(laptop, ["invite"]));
}

async function giveOutWork(): Promise<void> {
	const on = (name: string, { project }: ScratchHome) => ({ on: name, cwd: project });
	writeFileSync(join(laptop.home, "guard.js"), GUARD);
	const migrate = await fleet.spawn({
		label: "migrate-db",
		cwd: laptop.project,
		args: ["-e", join(laptop.home, "guard.js")],
	});
	await fleet.submit(migrate.address, "work 31");

	const auth = await fleet.spawn({ label: "auth-rewrite", cwd: laptop.project, budget: 5 });
	await fleet.prompt(auth.address, "answer 52");
	const cookies = await fleet.clone(auth.address, { label: "try-cookies", to: "studio", cwd: studio.project });
	const tokens = await fleet.clone(auth.address, { label: "try-tokens", to: "rack", cwd: rack.project });
	await fleet.submit(auth.address, "write 60");
	await fleet.submit(cookies.address, "work 74");
	await fleet.submit(tokens.address, "answer 88");

	const flaky = await fleet.spawn({ label: "flaky-tests", ...on("rack", rack) });
	await fleet.submit(flaky.address, "work 23");
	const bump = await fleet.spawn({ label: "bump-deps", model: "scripted/small", ...on("studio", studio) });
	await fleet.prompt(bump.address, "answer 9");
	await fleet.submit(bump.address, "fail 0");
	const notes = await fleet.spawn({ label: "release-notes", model: "scripted/small", cwd: laptop.project });
	await fleet.prompt(notes.address, "answer 14");
	await fleet.stop(notes.address);
}

async function photograph(): Promise<string> {
	tmux.open(["pi-fleet", "top"], COLUMNS, ROWS);
	try {
		const deadline = AbortSignal.timeout(30_000);
		while (!EXPECTED.test(tmux.screen())) await sleep(200, undefined, { signal: deadline });
		return tmux.screen({ colours: true });
	} finally {
		tmux.close();
	}
}

try {
	await pairMachines();
	await giveOutWork();
	const svg = screenToSvg(await photograph(), COLUMNS, "pi-fleet top, with seven instances on three machines");
	writeFileSync(join(PACKAGE_ROOT, "docs/top.svg"), svg);
} finally {
	fleet.close();
	for (const { env } of [laptop, studio, rack]) await new FleetClient({ env }).shutdown({ stopInstances: true });
	radius.kill();
	model.close();
	for (const { home } of [laptop, studio, rack]) rmSync(home, { recursive: true, force: true, maxRetries: 3 });
}
