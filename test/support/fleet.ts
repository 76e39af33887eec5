import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { FleetClient } from "../../client/index.ts";
import { FLEET_BIN } from "../../demo/scratch-home.ts";
import { supervisorPidOf } from "../../demo/scratch-machine.ts";
import { Condition } from "../../protocol/condition.ts";
import { identify } from "../../system/process-table.ts";
import { signalProcess, waitForExit } from "../../system/process-tree.ts";
import { startSandbox } from "./sandbox.ts";

export const TEST_EXTENSION = join(import.meta.dirname, "../fixtures/test-extension.js");

/** Sends `signal` to a process that the test's own fleet reported, and waits for a SIGKILL to take effect. */
export async function kill(pid, signal = "SIGKILL") {
	const id = identify(pid);
	signalProcess(id, signal);
	if (signal === "SIGKILL") await waitForExit([id], 10_000);
}

export const isRunning = (pid) => identify(pid) !== undefined;

export const readSession = (file) =>
	readFileSync(file, "utf8")
		.trim()
		.split("\n")
		.map((line) => JSON.parse(line));

/**
 * A sandbox with the SDK and the built command. Spares are off unless `config` asks for them.
 * With `defaults` there is no config.json until `configure` is called, as for a new user.
 */
export async function startFleet({ config = {}, defaults = false, ...options } = {}) {
	const sandbox = await startSandbox(options);
	const { env, stateDir, project } = sandbox;
	const configure = (settings) =>
		sandbox.write(join(stateDir, "config.json"), JSON.stringify({ ...(!defaults && { warmSpares: 0 }), ...settings }));
	if (!defaults) configure(config);
	const client = new FleetClient({ env });
	const commands = [];

	onTestFinished(async () => {
		client.close();
		for (const child of commands) child.kill("SIGKILL");
		configure({});
		if (sandbox.processes().length > 0) await new FleetClient({ env }).shutdown({ stopInstances: true });
	});

	/** Starts `pi-fleet ARGS`. Await `done` for its end, or `printed` for some output. */
	function start(args, { input = undefined, env: extra = {}, cwd = project } = {}) {
		const child = spawn(process.execPath, [FLEET_BIN, ...args], { cwd, env: { ...env, ...extra } });
		commands.push(child);
		const output = { stdout: "", stderr: "" };
		const grew = new Condition();
		for (const name of ["stdout", "stderr"]) {
			child[name].setEncoding("utf8").on("data", (text) => {
				output[name] += text;
				grew.notify();
			});
		}
		child.stdin.on("error", () => {});
		if (input !== undefined) child.stdin.end(input);
		return {
			child,
			output,
			printed: (text, name = "stdout") => grew.until(() => output[name].includes(text)),
			done: once(child, "close").then(([code]) => ({ code, ...output })),
		};
	}

	const supervisorPid = () => supervisorPidOf(stateDir);

	return {
		...sandbox,
		client,
		configure,
		start,
		cli: (...args) => start(args).done,
		json: async (...args) => JSON.parse((await start(["--json", ...args]).done).stdout),
		spawn: (label, more = {}) => client.spawn({ label, cwd: project, ...more }),
		/** With the commands of fixtures/test-extension.js. */
		spawnExtended: (label, more = {}) => client.spawn({ label, cwd: project, args: ["-e", TEST_EXTENSION], ...more }),
		supervisorPid,
		killSupervisor: () => kill(supervisorPid()),
		records: () => JSON.parse(readFileSync(join(stateDir, "instances.json"), "utf8")),
		/** The first state of the instance, from now on, that passes `test`. */
		async until(address, test) {
			for await (const instance of client.track(address)) if (test(instance)) return instance;
			throw new Error(`${address} was removed`);
		},
		/** The agent and the parked Pi of the next spare. It polls, because a spare announces itself to nobody. */
		async nextSpare() {
			const inUse = (await client.list()).instances.map(({ agentPid }) => agentPid);
			const childrenOf = (parent) => sandbox.processes().filter(({ parentPid }) => parentPid === parent);
			const find = () =>
				childrenOf(supervisorPid())
					.filter(({ pid }) => !inUse.includes(pid))
					.flatMap((agent) => [agent, ...childrenOf(agent.pid)]);
			await expect.poll(() => find().length, { timeout: 30_000 }).toBe(2);
			return find();
		},
		/** Has the instance run a bash call that never ends, and resolves with its pid once it is running. */
		async beginLongBash(address) {
			const events = await client.events(address);
			const ticket = await client.submit(address, "run: echo pid=$$; exec sleep 600");
			for await (const { event } of events) {
				const pid = JSON.stringify(event.partialResult ?? "").match(/pid=(\d+)/)?.[1];
				if (pid) return { ticket, pid: Number(pid) };
			}
		},
	};
}
