import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { PI_SCRIPT } from "../../demo/scratch-home.ts";
import { launchKey, launchPi, ParkedPi } from "../../pi/launcher/launcher.ts";
import { identify } from "../../system/process-table.ts";
import { tagged } from "../../system/process-tags.ts";
import { ownedProcesses } from "../../system/process-tree.ts";
import { startSandbox } from "../support/sandbox.ts";

const pi = { path: PI_SCRIPT, version: "any" };

async function outputOf(child, input = undefined) {
	child.stdin.end(input);
	const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
	expect([code, stderr]).toEqual([0, ""]);
	return stdout.trim();
}

test("a warm Pi's model requests are byte-identical to a cold one's", async () => {
	const { env: base, model, project, home, write } = await startSandbox();
	write("project/AGENTS.md", "Project rules.");
	write(
		"project/.pi/extensions/facts.ts",
		`export default (pi) => pi.on("before_agent_start", (event) => ({ systemPrompt: event.systemPrompt +
			JSON.stringify([process.argv, process.execArgv, process.title, process.cwd(), typeof process.send]) }));`,
	);
	const tool = `export default (pi) => pi.registerTool({ name: "extra", description: "x", parameters: { type: "object" } });`;
	const session = join(home, "session.jsonl");
	await outputOf(launchPi({ pi, args: ["-p", "--session", session], cwd: project, env: base }), "remember this");
	const history = readFileSync(session);

	const args = ["-p", "--session", session, "--approve", "--model", "scripted/main", "--thinking", "high"];
	args.push("--tools", "bash,extra", "--append-system-prompt", "Appended.", "-e", write("extra.ts", tool));
	const env = tagged({ ...base, ADDED: "two words" }, "launcher-test");
	async function requestsOf(parked) {
		write(session, history);
		const from = model.turns.length;
		const child = launchPi({ pi, args, cwd: project, env }, parked);
		if (parked) expect(child.pid).toBe(parked.pid);
		await outputOf(child, "run: pwd; umask; env | sort");
		// The scripted model numbers its tool calls across runs.
		return model.turns.slice(from).map(({ body }) => body.replace(/"call_\d+"/g, '"call"'));
	}

	const parked = ParkedPi.park(pi, tagged({ ...base, REMOVED: "1" }, "launcher-test"), "openai-completions");
	await parked.ready;
	expect(ownedProcesses("launcher-test").map(({ pid }) => pid)).toEqual([parked.pid]);
	const warm = await requestsOf(parked);
	expect(warm).toEqual(await requestsOf(undefined));
	for (const part of ["Project rules.", "Appended.", "remember this", "ADDED=two words", '"extra"', "undefined"]) {
		expect(warm[1]).toContain(part);
	}
	expect(parked.fits(pi, env)).toBe(false);
});

test("a warm Pi has the models of the keys it is launched with, not of those it was parked with", async () => {
	const { env, project } = await startSandbox();
	const parked = ParkedPi.park(pi, { ...env, ANTHROPIC_API_KEY: "unused" });
	await parked.ready;
	const child = launchPi({ pi, args: ["--list-models"], cwd: project, env: { ...env, XAI_API_KEY: "unused" } }, parked);
	expect(child.pid).toBe(parked.pid);
	const rows = (await outputOf(child)).split("\n").slice(1);
	expect(new Set(rows.map((row) => row.split(" ")[0]))).toEqual(new Set(["scripted", "xai"]));
});

test("a launch that the parked process cannot serve starts cold, and the process goes", async () => {
	const { env, project, write } = await startSandbox();
	// Real Pi cannot be changed on disk or made to fail its preload.
	const script = (word) => write("pi/cli.js", `console.log("${word}")`);
	const fake = { path: script("old"), version: "1" };
	write("pi/index.js", 'throw new Error("cannot preload")');
	const launch = { pi: fake, args: [], cwd: project, env };
	async function afterParking(change) {
		const parked = ParkedPi.park(fake, env);
		await parked.ready;
		const child = launchPi({ ...launch, ...(await change(parked)) }, parked);
		const output = await outputOf(child);
		await expect.poll(() => identify(parked.pid)).toBeUndefined();
		return `${child.pid === parked.pid ? "warm" : "cold"} ${output}`;
	}

	expect(await afterParking(() => ({}))).toBe("warm old");
	expect(await afterParking(() => ({ env: { ...env, NODE_OPTIONS: "--no-warnings" } }))).toBe("cold old");
	expect(await afterParking(() => ({ env: tagged(env, "other") }))).toBe("cold old");
	expect(await afterParking(() => void script("new"))).toBe("cold new");
	async function killIt(parked) {
		process.kill(parked.pid, "SIGKILL");
		await expect.poll(() => parked.fits(fake, env)).toBe(false);
	}
	expect(await afterParking(killIt)).toBe("cold new");
	expect(launchKey(fake, { ...env, API_KEY: "1" })).toBe(launchKey(fake, env));

	const wrapper = { path: write("pi/pi", "#!/bin/sh\necho wrapped", { mode: 0o755 }), version: "1" };
	expect(ParkedPi.park(wrapper, env)).toBeUndefined();
	expect(await outputOf(launchPi({ ...launch, pi: wrapper }))).toBe("wrapped");

	rmSync(project, { recursive: true });
	const [error] = await once(launchPi(launch, ParkedPi.park(fake, env)), "error");
	expect(error.code).toBe("ENOENT");
});

test("a parked process exits when its owner is killed", async () => {
	const { env, write, processes } = await startSandbox();
	const owner = `import { ParkedPi } from ${JSON.stringify(import.meta.resolve("../../pi/launcher/launcher.ts"))};
		await ParkedPi.park(${JSON.stringify(pi)}, process.env).ready;
		process.kill(process.pid, "SIGKILL");`;
	const child = launchPi({ pi: { path: write("owner.mjs", owner), version: "" }, args: [], cwd: "/", env });
	expect((await once(child, "exit"))[1]).toBe("SIGKILL");
	await expect.poll(processes, { timeout: 10_000 }).toEqual([]);
});
