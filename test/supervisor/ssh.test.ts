import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PI_SCRIPT } from "../../demo/scratch-home.ts";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { startMachines, startSshHost, untilLinked } from "../support/machines.ts";
import { delegatingScript } from "../support/pi-parent.ts";
import { API_KEY, startTestRadius } from "../support/radius.ts";

const SLOW = { timeout: 240_000 };
const formatOf = ({ stateDir }) => JSON.parse(readFileSync(join(stateDir, "fleet.json"), "utf8")).formatVersion;

test("one command installs and pairs a bare, noisy machine, and an upgrade of it costs no turn", SLOW, async () => {
	const laptop = await startFleet();
	const gpu = await startSshHost(laptop, "gpu", { bare: true });
	symlinkSync(PI_SCRIPT, join(gpu.bin, "pi"));
	for (const file of [".bashrc", ".profile"])
		gpu.write(file, "echo Welcome; printf 'no line feed'; echo careful >&2\n");
	makeRepository(laptop.project, { "a.txt": "a\n" });

	const asked = await laptop.cli("add", "gpu", "--ssh", "gpu");
	expect(asked).toMatchObject({ code: 1, stderr: expect.stringMatching(/gpu needs pi-fleet\.\n.*--install/) });
	expect(existsSync(join(laptop.stateDir, "fleet.json"))).toBe(false);
	const added = await laptop.cli("add", "gpu", "--ssh", "gpu", "--install", "--as", "laptop");
	expect(added.stdout).toMatch(/2 models: scripted\/main.*gpu is now a worker.*spawn --on gpu/s);
	expect(await laptop.json("add", "gpu", "--ssh", "gpu")).toMatchObject({ ok: true, installed: [] });
	expect((await laptop.cli("add", "other", "--ssh", "gpu")).stderr).toContain('in this fleet already, as "gpu"');

	// Its supervisor takes itself for another build once it has restarted.
	const folder = join(gpu.home, ".local/share/pi-fleet/package");
	await laptop.spawn("api", { on: "gpu", worktree: true });
	const ticket = await laptop.client.submit("gpu:api", "hold on");
	const turn = await laptop.model.nextTurn("hold on");
	writeFileSync(join(folder, "dist/build-id"), "older");
	await gpu.killSupervisor();
	await untilLinked(laptop, "gpu");
	expect((await laptop.cli("machines")).stdout).toMatch(/gpu +worker +reachable by SSH .* [\d.]+, another build/);
	expect(await laptop.json("upgrade", "--all")).toMatchObject({
		ok: true,
		results: [{ machine: "gpu", status: "upgraded" }],
	});
	expect((await laptop.cli("upgrade", "gpu")).stdout).toContain("has this build already");
	turn.reply("still here");
	expect(await laptop.client.outcome(ticket)).toMatchObject({ kind: "answered", text: "still here" });

	// The package that was sent has no node_modules, and its extension still works.
	laptop.model.script = delegatingScript;
	const delegated = await laptop.client.prompt("gpu:api", `call subagent {"agent": "worker", "task": "say hello"}`);
	expect(delegated.text).toContain("echo: say hello");
});

test(
	"a turn outlives a cut link, and `machines` says when ssh needs a person without trying again and again",
	SLOW,
	async () => {
		const { laptop, box, model } = await startMachines(undefined, { ssh: true });
		await laptop.client.spawn({ label: "api", on: "box", cwd: box.project });
		const outcome = laptop.client.prompt("box:api", "hold on");
		const turn = await model.nextTurn("hold on");
		const known = readFileSync(laptop.ssh.knownHosts);
		writeFileSync(laptop.ssh.knownHosts, "");
		box.link.cut();
		turn.reply("done meanwhile");

		expect((await laptop.cli("machines")).stdout).toMatch(/box: .*Host key verification failed.*needs a person/);
		expect(readFileSync(laptop.ssh.knownHosts, "utf8")).toBe("");
		const { connections } = box.sshd;
		await expect(laptop.client.stop("box:api")).rejects.toMatchObject({ code: "unreachable" });
		expect(box.sshd.connections).toBe(connections);

		writeFileSync(laptop.ssh.knownHosts, known);
		expect((await laptop.cli("machines")).stdout).toContain("reachable by SSH");
		expect(await outcome).toMatchObject({ kind: "answered", text: "done meanwhile" });
		expect((await laptop.cli("upgrade", "box", "laptop")).stdout).toMatch(
			/box: has this build.*laptop: .*this machine/s,
		);
	},
);

test(
	"a fleet over SSH gains a radius and a machine on it, and a machine leaves and returns with its instances",
	SLOW,
	async () => {
		const { laptop, box, model } = await startMachines(undefined, { ssh: true });
		await box.spawn("api");
		expect([laptop, box].map(formatOf)).toEqual([2, 2]);
		expect((await laptop.cli("invite")).stderr).toContain("this fleet has none");

		const radius = await startTestRadius();
		const used = await laptop.start(["radius", "use", radius.url], { env: { PI_RADIUS_API_KEY: API_KEY } }).done;
		expect(used.stdout).toContain("Acknowledged by: box");
		expect([laptop, box].map(formatOf)).toEqual([1, 1]);
		const desk = await startFleet({ model });
		await desk.start(["join", "--name", "desk"], { input: (await laptop.cli("invite", "--operator")).stdout }).done;
		await untilLinked(desk, "box");

		expect((await laptop.cli("leave")).stderr).toContain("only admin key");
		expect((await box.cli("leave")).stdout).toContain("pi-fleet revoke box");
		expect((await laptop.cli("machines")).stdout).toMatch(/box +worker +unreachable/);
		await laptop.cli("revoke", "box");
		expect(await laptop.json("add", "box", "--ssh", "box")).toMatchObject({ ok: true });
		expect(await laptop.client.prompt("box:api", "hello")).toMatchObject({ text: "echo: hello" });
	},
);

test("a second worker is ready, and each remedy works when a worker and then the operator leave", SLOW, async () => {
	const { laptop, box } = await startMachines(undefined, { ssh: true });
	const gpu = await startSshHost(laptop, "gpu");
	symlinkSync(PI_SCRIPT, join(gpu.bin, "pi"));
	expect((await laptop.cli("add", "gpu", "--ssh", "gpu")).stdout).toContain("spawn --on gpu");
	expect((await gpu.cli("doctor")).stdout).not.toContain("machine box");
	expect((await gpu.cli("machines")).stdout).toMatch(/box +worker +not known here/);
	expect((await laptop.cli("admin", "hand-over", "gpu")).stderr).toContain("has one operator");
	expect((await laptop.cli("leave")).stderr).toContain("Revoke the others first");

	await box.cli("leave");
	await expect
		.poll(async () => (await laptop.cli("machines")).stdout, { timeout: 30_000 })
		.toMatch(/box: .*failed: That machine is in no fleet.*`pi-fleet revoke box` and `pi-fleet add box --ssh box`/);
	expect((await laptop.cli("add", "box", "--ssh", "box")).stderr).toContain("`pi-fleet revoke box` and add it again");

	makeRepository(laptop.project, { "a.txt": "a\n" });
	await laptop.spawn("api", { on: "gpu", worktree: true });
	await laptop.client.prompt("gpu:api", "run: echo b > b.txt");
	await laptop.cli("leave", "--force");
	await laptop.cli("add", "gpu", "--ssh", "gpu", "--force", "--as", "renamed");
	for (const command of ["pull", "land", "sync", "rm"])
		expect((await laptop.cli(command, "gpu:api")).stderr, command).toMatch(/began on "laptop".*--into DIR/s);
	expect((await laptop.cli("pull", "gpu:api", "--into", ".")).stdout).toContain("b.txt");
});
