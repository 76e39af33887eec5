// Machines with a build installed, driven only through the command and the SDK.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { makeRepository, writeFiles } from "../support/git.ts";
import { delegatingScript } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";
import { CACHE, CURRENT, commandIn, install, loadFrom } from "./builds.ts";

export const PATIENCE = { timeout: 60_000 };
export const TEST_EXTENSION = join(import.meta.dirname, "../fixtures/test-extension.js");
const RADIUS_KEY = { PI_RADIUS_API_KEY: "a-radius-key-for-loopback-only" };

function script(turn) {
	if (turn.system.includes("handoff brief")) turn.reply("the brief");
	else delegatingScript(turn);
}

/** A scratch home on the default settings, whose project has an uncommitted edit, with `build` in `packageDir`. */
export async function startMachine(build, { name = "laptop", model = undefined } = {}) {
	const sandbox = await startSandbox({ model, script });
	const { env, project, stateDir } = sandbox;
	makeRepository(project, { "app.txt": "committed\n" });
	writeFiles(project, { "app.txt": "edited\n" });
	// Node and Pi cache compiled code by path, so a new path for each test would be slow and would fill those caches.
	const packageDir = join(CACHE, "installed", `${name}-${process.env.VITEST_POOL_ID}`);
	install(build, packageDir);

	/** Runs `pi-fleet --json ARGS` and adds `exitCode` to what it printed. `from` is the package whose command runs. */
	function attempt(args, { from = packageDir, input = "" } = {}) {
		return new Promise((resolve, reject) => {
			const options = { cwd: project, env: { ...env, ...RADIUS_KEY } };
			const child = execFile(process.execPath, [commandIn(from), "--json", ...args], options, (error, stdout) => {
				if (stdout.startsWith("{")) resolve({ ...JSON.parse(stdout), exitCode: child.exitCode });
				else reject(error ?? new Error(`pi-fleet ${args.join(" ")} printed no JSON: ${stdout}`));
			});
			child.stdin.on("error", () => {}).end(input);
		});
	}

	async function run(...args) {
		const result = await attempt(args);
		if (!result.ok) throw new Error(`pi-fleet ${args.join(" ")} failed on ${name}: ${result.error}`);
		return result;
	}

	onTestFinished(async () => {
		if (sandbox.processes().length > 0) await run("shutdown", "--stop-instances");
	});

	const supervisorPid = () => Number.parseInt(readdirSync(join(stateDir, "supervisor.lock"))[0], 10);
	const replacePackage = () => install(CURRENT, packageDir);

	/** The SDK of `sdkBuild`. It starts no supervisor, since that would be one of its own build. */
	function connect(sdkBuild) {
		const client = new (loadFrom(sdkBuild, "pi-fleet").FleetClient)({ env, start: false });
		onTestFinished(() => client.close());
		return client;
	}

	return {
		...sandbox,
		name,
		packageDir,
		attempt,
		run,
		connect,
		supervisorPid,
		replacePackage,
		answerTo: async (address, text) => (await run("prompt", address, text)).outcome.text,
		status: async (address) => (await run("status", address)).instance,
		configure: (settings) => sandbox.write(join(stateDir, "config.json"), JSON.stringify(settings)),
		read: (path) => readFileSync(join(project, path), "utf8"),
		/** Replaces the package and then the supervisor. Instances keep running. */
		async upgrade() {
			const before = supervisorPid();
			replacePackage();
			await run("shutdown");
			await run("list");
			expect(supervisorPid()).not.toBe(before);
		},
	};
}

/** The first state of the instance, from now on, that passes `test`. */
export async function until(client, address, test) {
	for await (const instance of client.track(address)) if (test(instance)) return instance;
	throw new Error(`${address} was removed`);
}

/** Radius from `build`. `upgrade()` brings back the current one with the same port and data. */
export async function startRadius(build, model) {
	const { env } = await startSandbox({ model });
	async function serve({ folder }, listen) {
		const args = [commandIn(folder), "radius", "serve", "--listen", listen];
		const child = spawn(process.execPath, args, { env: { ...env, ...RADIUS_KEY } });
		const closed = once(child, "close");
		const stop = () => child.kill() && closed;
		onTestFinished(stop);
		let output = "";
		const url = await new Promise((resolve, reject) => {
			for (const stream of [child.stdout, child.stderr]) {
				stream.on("data", (text) => {
					output += text;
					const found = output.match(/radius listening on (\S+)\n/);
					if (found) resolve(found[1]);
				});
			}
			closed.then(() => reject(new Error(`Radius ended early: ${output}`)));
		});
		return { url, stop };
	}
	const { url, stop } = await serve(build, "127.0.0.1:0");
	return {
		url,
		async upgrade() {
			await stop();
			await serve(CURRENT, new URL(url).host);
		},
	};
}

/** Only box can say that it has no such instance. */
export const untilLinked = (laptop) =>
	expect.poll(async () => (await laptop.attempt(["status", "box:none"])).code, PATIENCE).toBe("unknown_instance");

/**
 * The operator `laptop`, the worker `box` and their radius, all running `build`. `pairing` holds what the three
 * commands that paired them printed, and `from` is the package that those commands came from.
 */
export async function startPair(build, { from = undefined } = {}) {
	const laptop = await startMachine(build);
	const { model } = laptop;
	const box = await startMachine(build, { name: "box", model });
	const [radius] = await Promise.all([startRadius(build, model), laptop.run("list"), box.run("list")]);
	const init = await laptop.attempt(["init", "--radius", radius.url, "--name", "laptop"], { from });
	const invite = await laptop.attempt(["invite"], { from });
	const joined = await box.attempt(["join", "--name", "box"], { from, input: invite.token });
	const pairing = { init, invite, join: joined };
	expect(pairing).toMatchObject({ init: { ok: true }, invite: { ok: true }, join: { ok: true } });
	await untilLinked(laptop);
	return { laptop, box, radius, model, pairing };
}

export const subagentCall = (input) => `call subagent ${JSON.stringify(input)}`;

/** The paths in the result of `diff` or `pull`. */
export const pathsIn = ({ stat }) => stat.files.map(({ path }) => path);
