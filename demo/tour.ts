import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { echoCommand, echoOutput, heading, shellOn } from "./narrator.ts";
import { FLEET_BIN } from "./scratch-home.ts";
import type { ScratchMachine } from "./scratch-machine.ts";
import { PROMPTS } from "./script.ts";

export type TourContext = {
	laptop: ScratchMachine;
	box: ScratchMachine;
	modelFlags: string[];
	defer(cleanUp: () => unknown): void;
};

function git({ scratch }: ScratchMachine, ...args: string[]): string {
	return execFileSync("git", args, { cwd: scratch.project, env: scratch.env, encoding: "utf8" });
}

function makeProject(laptop: ScratchMachine): void {
	const write = (name: string, text: string) =>
		writeFileSync(join(laptop.scratch.project, name), text, { mode: 0o755 });
	write("greet.sh", '#!/bin/sh\necho "Hello, $1"\n');
	write("slow-tests.sh", "#!/bin/sh\nsleep 5\necho 42 passed\n");
	write(
		"test.sh",
		'#!/bin/sh\nsh farewell.sh you | grep -qx "Goodbye, you" || { echo "expected: Goodbye, you"; exit 1; }\n',
	);
	git(laptop, "init", "--quiet", "--initial-branch=main");
	const settings = { "user.name": "Demo", "user.email": "demo@example.com", "commit.gpgsign": "false" };
	for (const setting of Object.entries(settings)) git(laptop, "config", ...setting);
	git(laptop, "add", ".");
	git(laptop, "commit", "--quiet", "-m", "Greet people");
	write("greet.sh", '#!/bin/sh\necho "Hello, $1!"\n');
	write("ideas.txt", "Not committed anywhere.\n");
}

async function surviveACrash({ laptop, modelFlags }: TourContext): Promise<void> {
	const fleet = shellOn("laptop", laptop);
	heading("Start two Pi instances. The supervisor starts by itself.");
	for (const label of ["tests", "docs"]) await fleet(["spawn", "--label", label, ...modelFlags], { quiet: true });

	heading("Give one a slow job, and clone it in the middle of the turn.");
	await fleet(["prompt", "tests", PROMPTS.slowJob, "--no-wait"]);
	for await (const { doing, activity } of laptop.client.track("tests"))
		if (doing === "running bash" || activity !== "working") break;
	await fleet(["clone", "tests", "--label", "twin"], { quiet: true });
	await fleet(["list"]);

	heading("Kill the supervisor. The turn carries on, and the next command picks it up.");
	echoCommand("laptop", `kill -9 ${laptop.supervisorPid}`);
	process.kill(laptop.supervisorPid, "SIGKILL");
	await fleet(["wait", "tests"]);
	await fleet(["prompt", "twin", PROMPTS.whatNow]);

	heading("Delegate to a chain of subagents, then hand off to a clean session.");
	await fleet(["prompt", "docs", PROMPTS.chain]);
	await fleet(["prompt", "docs", PROMPTS.handoff]);
}

export async function pair({ laptop, box, defer }: TourContext): Promise<void> {
	heading("Pair a second machine through radius, the relay. Here it is another home on this computer.");
	const env = { PI_RADIUS_API_KEY: randomUUID() };
	const args = ["radius", "serve", "--listen", "127.0.0.1:0"];
	echoCommand("relay", `pi-fleet ${args.join(" ")} &`);
	const radius = spawn(process.execPath, [FLEET_BIN, ...args], {
		env: { ...laptop.scratch.env, ...env },
		stdio: ["ignore", "pipe", "ignore"],
	});
	defer(() => radius.kill("SIGKILL"));
	const listening = String(await once(radius.stdout, "data"));
	echoOutput(listening);

	const fleet = shellOn("laptop", laptop);
	await fleet(["init", "--radius", listening.trim().split(" ").at(-1) ?? "", "--name", "laptop"], { env });
	await shellOn("box", box)(["join", "--name", "box"], { input: await fleet(["invite"]) });
}

async function workElsewhere({ laptop }: TourContext): Promise<void> {
	const fleet = shellOn("laptop", laptop);
	heading("Clone an instance to it, uncommitted code and all, and pull its edit home.");
	echoCommand("laptop", "git status --short");
	echoOutput(git(laptop, "status", "--short"));
	await fleet(["clone", "docs", "--to", "box"], { quiet: true });
	await fleet(["prompt", "box:docs", PROMPTS.edit]);
	await fleet(["pull", "box:docs"]);
	echoCommand("laptop", "./greet.sh you");
	echoOutput(execFileSync("./greet.sh", ["you"], { cwd: laptop.scratch.project, encoding: "utf8" }));
}

async function finishUnattended({ laptop, modelFlags }: TourContext): Promise<void> {
	const fleet = shellOn("laptop", laptop);
	heading("Hold a job to a check. The model says it is done, the check fails, and it goes on until it passes.");
	await fleet(["spawn", "--label", "bye", "--on", "box", ...modelFlags], { quiet: true });
	await fleet(["prompt", "box:bye", PROMPTS.checked, "--until", "./test.sh"]);
	await fleet(["logs", "box:bye"]);

	heading(
		"Look at its work there, and land it: merged, checked again, and committed. Your own edits stay uncommitted.",
	);
	await fleet(["exec", "box:bye", "--", "sh", "farewell.sh", "you"]);
	await fleet(["land", "box:bye", "--check", "./test.sh", "--trust", "-m", "Say goodbye"]);
	for (const args of [
		["log", "--oneline"],
		["status", "--short"],
	]) {
		echoCommand("laptop", `git ${args.join(" ")}`);
		echoOutput(git(laptop, ...args));
	}

	heading("See how every job went, on both machines.");
	await fleet(["report"]);
}

export async function tour(context: TourContext): Promise<void> {
	makeProject(context.laptop);
	for (const step of [surviveACrash, pair, workElsewhere, finishUnattended]) await step(context);
}
