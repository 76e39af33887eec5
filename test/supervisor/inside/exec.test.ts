import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { FLEET_BIN } from "../../../demo/scratch-home.ts";
import { MIB } from "../../../protocol/limits.ts";
import { isRunning, startFleet } from "../../support/fleet.ts";
import { startMachines } from "../../support/machines.ts";
import { DETACH } from "../../support/sandbox.ts";

/** Starts a command with a job that has left its parent, and resolves with both pids once they run. */
async function beginCommand(fleet, address) {
	const line = `(${DETACH} sleep 600 >/dev/null 2>&1 & echo $!); echo $$; echo ready; exec sleep 600`;
	const command = fleet.start(["exec", address, "--", "sh", "-c", line]);
	await command.printed("ready");
	const pids = command.output.stdout.match(/\d+/g).map(Number);
	expect(pids.map(isRunning)).toEqual([true, true]);
	const ended = () => expect.poll(() => pids.filter(isRunning), { timeout: 30_000 }).toEqual([]);
	return { ...command, ended };
}

test("exec runs in the instance's directory, environment and total, and leaves a sleeping Pi asleep", async () => {
	const fleet = await startFleet({ config: { sleepAfterSeconds: 1 } });
	const { client } = fleet;
	await fleet.start(["spawn", "--label", "api", "--total-budget", "1"], { env: { FLAVOUR: "spawned" } }).done;
	const asleep = await fleet.until("api", ({ reason }) => reason === "asleep");
	const exec = (...command) =>
		fleet.start(["exec", "api", "--", ...command], { cwd: "/", env: { FLAVOUR: "mine" } }).done;

	const directory = realpathSync(fleet.project);
	expect((await fleet.cli("path", "api")).stdout).toBe(`${directory}\n`);
	expect(await exec("sh", "-c", "pwd; echo $FLAVOUR >&2; exit 7")).toEqual({
		code: 7,
		stdout: `${directory}\n`,
		stderr: "spawned\n",
	});
	const awkward = ["a b", "", "$(id)", "--json", "--", "*", "-h"];
	expect((await exec("printf", "%s|", ...awkward)).stdout).toBe(`${awkward.join("|")}|`);
	const words = ["--version", "--json", "--", "-h"];
	expect((await fleet.cli("exec", "api", "printf", "%s|", ...words)).stdout).toBe(`${words.join("|")}|`);
	expect(await exec("no-such-program")).toMatchObject({ code: 127, stderr: expect.stringContaining("not found") });
	expect(await exec("/dev/null")).toMatchObject({ code: 126 });
	expect(await exec("sh", "-c", "kill -9 $$")).toMatchObject({ code: 137 });
	const asJson = await fleet.start(["exec", "--json", "api", "--", "sh", "-c", "cat; exit 3"], { input: "é" }).done;
	expect([asJson.code, JSON.parse(asJson.stdout)]).toMatchObject([3, { exitCode: 3, stdout: "é", stderr: "" }]);

	await exec(process.execPath, FLEET_BIN, "spawn", "--label", "child");
	expect(await client.status("child")).toMatchObject({ parent: asleep.id, totals: [{ id: asleep.totals[0].id }] });
	expect(await client.status("api")).toMatchObject({ reason: "asleep", environment: asleep.environment });
	expect(fleet.model.turns).toEqual([]);
});

test("a command's processes end with Ctrl-C, the supervisor, stop or rm, and a finished one's jobs stay until then", async () => {
	const fleet = await startFleet();
	await fleet.spawn("api");
	const leaveJob = async () =>
		Number((await fleet.client.exec("api", ["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!"])).stdout);
	const job = await leaveJob();

	const interrupted = await beginCommand(fleet, "api");
	interrupted.child.kill("SIGINT");
	await interrupted.ended();

	const orphaned = await beginCommand(fleet, "api");
	await fleet.killSupervisor();
	await orphaned.ended();
	expect(await orphaned.done).toMatchObject({ code: 1, stderr: expect.stringContaining("The command is ended") });

	expect(isRunning(job)).toBe(true);
	await fleet.client.stop("api");
	expect(isRunning(job)).toBe(false);
	const jobOfStopped = await leaveJob();
	expect(isRunning(jobOfStopped)).toBe(true);
	await fleet.client.remove("api");
	expect(isRunning(jobOfStopped)).toBe(false);
});

test("on another machine bytes pass unchanged at the reader's pace, a lost link ends the command, and roles and moves hold", async () => {
	const { laptop, box } = await startMachines();
	await box.spawn("far");
	const { client } = laptop;

	const sent = randomBytes(5 * MIB);
	const [stdout, stderr] = [new PassThrough(), new PassThrough()];
	const received = Promise.all([buffer(stdout), buffer(stderr)]);
	await client.exec("box:far", ["sh", "-c", "tee copy; cat copy >&2"], { stdin: sent, stdout, stderr });
	stdout.end();
	stderr.end();
	expect((await received).map((bytes) => bytes.equals(sent))).toEqual([true, true]);

	// Nothing reads the output, so the input has to stop too. Other requests on the link carry on.
	let offered = 0;
	async function* endless() {
		for (; ; offered += MIB) yield Buffer.alloc(MIB);
	}
	const patience = new AbortController();
	const stalled = Promise.withResolvers();
	const stuck = client.exec("box:far", ["sh", "-c", "echo $$ >pid; cat; touch whole"], {
		stdin: endless(),
		stdout: new Writable({ write: () => stalled.resolve() }),
		signal: patience.signal,
	});
	await stalled.promise;
	expect((await client.exec("box:far", ["wc", "-c"], { stdin: Buffer.alloc(20 * MIB) })).stdout).toMatch(/20971520/);
	expect(offered).toBeLessThan(8 * MIB);
	patience.abort(new Error("enough"));
	await expect(stuck).rejects.toThrow("enough");
	await expect.poll(() => isRunning(Number(readFileSync(join(box.project, "pid")))), { timeout: 30_000 }).toBe(false);
	expect(existsSync(join(box.project, "whole"))).toBe(false);

	await laptop.spawn("near");
	const uses = (from, address) => [
		() => from.exec(address, ["true"]),
		() => from.shell(address, { input: new PassThrough(), output: new PassThrough() }),
		() => from.path(address),
		() => from.get(address, ".", join(box.home, "got")),
		() => from.put(address, join(box.project, "pid")),
		() => from.forward(address, 3000),
	];
	for (const use of uses(box.client, "laptop:near"))
		await expect(use()).rejects.toMatchObject({ code: "not_operator" });
	await client.move("near", "box", { cwd: box.project });
	for (const use of uses(client, "near"))
		await expect(use()).rejects.toMatchObject({ code: "moved", remedy: expect.stringContaining("box:near") });

	const cutOff = await beginCommand(laptop, "box:near");
	await laptop.killSupervisor();
	await cutOff.ended();
	expect((await cutOff.done).code).toBe(1);
});
