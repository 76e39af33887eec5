// A sandbox holds for all that an instance goes through, and for all that comes from it.
import { existsSync, globSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { backgroundScript, callText, inBackground, resultTurn } from "../support/background.ts";
import { HAS_BUBBLEWRAP, probeOf, run, startProject, startServer } from "../support/confined.ts";
import { isRunning, kill, readSession, startFleet } from "../support/fleet.ts";
import { git, readTree } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { agentFile, startParent } from "../support/pi-parent.ts";

describe.runIf(HAS_BUBBLEWRAP)("a sandbox", () => {
	test("holds after a crash, sleep, a new session, a clone and a fork, with a spare ready", async () => {
		const fleet = await startFleet({ defaults: true });
		const probe = probeOf(fleet);
		git(startProject(fleet), "config", "pi-fleet.setup", `${probe} >set-up`);
		const first = await fleet.spawn("a", { sandbox: true });
		expect([first.sandbox, await run(fleet, "a", `cat set-up; ${probe}`)]).toEqual([true, "confined\nconfined"]);

		await fleet.killSupervisor();
		await kill(first.pid);
		await fleet.until("a", ({ status, pid }) => status === "online" && pid !== first.pid);
		expect(await run(fleet, "a", probe)).toBe("confined");
		await fleet.client.rpc("a", { type: "new_session" });
		await run(fleet, "a", "echo mine >work");
		fleet.configure({ sleepAfterSeconds: 0.5, warmSpares: 0 });
		await fleet.client.stop("a");
		await fleet.client.resume("a");
		const asleep = await fleet.until("a", ({ reason }) => reason === "asleep");
		fleet.configure({ warmSpares: 0 });
		expect([asleep.sessionFile === first.sessionFile, await run(fleet, "a", probe)]).toEqual([false, "confined"]);

		const [place] = (await fleet.client.places("a")).slice(-1);
		const copies = [
			await fleet.client.clone("a"),
			await fleet.client.fork("a", place.entryId, { worktree: true }),
			await fleet.spawn("inside", { cwd: first.cwd }),
		];
		for (const { address, sandbox, cwd } of copies) {
			expect([sandbox, cwd === first.cwd, await run(fleet, address, `cat work; ${probe}`)]).toEqual([
				true,
				false,
				"mine\nconfined",
			]);
			await fleet.client.stop(address);
		}
		await fleet.client.pull(copies[0].address);
		expect(readFileSync(join(fleet.project, "work"), "utf8")).toBe("mine\n");

		expect(await fleet.cli("exec", "a", "--", "sh", "-c", `${probe}; yes | head -1; exit 3`)).toMatchObject({
			code: 3,
			stdout: "confined\ny\n",
			stderr: "",
		});
		await fleet.client.stop("a");
		for (const words of [
			["clone", "a", "--no-sandbox"],
			["resume", "a", "--cwd", fleet.project],
			["forward", "a", "3000"],
			["get", "a", join(fleet.home, ".ssh/id_ed25519"), "got"],
			["put", "a", "file", fleet.home],
		])
			expect((await fleet.json(...words)).code).toBe("sandboxed");
		symlinkSync(fleet.home, join(first.cwd, "link"));
		expect((await fleet.json("put", "a", "file", "link/new")).error).toContain("leads out of its sandbox");
	});

	test("lets Pi save an interrupted turn when it is stopped, and ends a job that kept it awake", async () => {
		const fleet = await startFleet();
		startProject(fleet);
		await fleet.spawn("a", { sandbox: true });
		await run(fleet, "a", "true");
		expect((await fleet.client.status("a")).keptAwakeBy ?? []).toEqual([]);
		await run(fleet, "a", "setsid env -i sleep 600 >/dev/null 2>&1 & echo started");
		const job = Number(
			(await fleet.client.status("a")).keptAwakeBy.join().match(/^a background job \(pid (\d+)\)$/)[1],
		);
		await fleet.client.submit("a", "hold");
		await fleet.model.nextTurn("hold");
		const { sessionFile } = await fleet.client.stop("a");
		expect(readSession(sessionFile).at(-1).message).toMatchObject({ role: "assistant", stopReason: "aborted" });
		expect(isRunning(job)).toBe(false);
	});

	test("is a machine's default, which --no-sandbox overrides, and covers try", async () => {
		const fleet = await startFleet({ config: { sandbox: true } });
		const probe = probeOf(fleet);
		startProject(fleet);
		const started = await fleet.json("spawn", "--label", "a");
		expect([started.instance.sandbox, started.notes[0]]).toEqual([true, expect.stringContaining("works in a copy")]);
		const { instance } = await fleet.json("spawn", "--label", "b", "--no-sandbox");
		expect([await run(fleet, "a", probe), await run(fleet, "b", probe), instance.cwd]).toEqual([
			"confined",
			"free",
			fleet.project,
		]);

		expect((await fleet.client.clone("b")).sandbox).toBe(true);

		fleet.configure({});
		const { candidates } = await fleet.json("try", `run: ${probe}`, "--label", "t", "-n", "1", "--sandbox");
		expect([candidates[0].instance.sandbox, (await fleet.client.wait("t-1")).outcome.text]).toEqual([
			true,
			"ran: confined",
		]);
	});

	test("by default gives `spawn --land` its copy, shows in the list, and names an allowed path that is missing", async () => {
		const fleet = await startFleet({ config: { sandbox: true } });
		git(startProject(fleet), "config", "pi-fleet.sandboxRead", "~/datsets");
		const spawn = ["spawn", "--label", "a", "--land", "--prompt", "run: echo 2 >file"];
		expect((await fleet.cli(...spawn, "--no-sandbox")).stderr).toContain("Add --worktree");

		expect((await fleet.cli(...spawn)).stderr).toContain(`${fleet.home}/datsets, which does not exist`);
		expect([(await fleet.cli("wait", "a")).code, git(fleet.project, "show", "HEAD:file")]).toEqual([0, "2"]);
		expect((await fleet.cli("list")).stdout).toMatch(/ sandbox of \S+project /);
	});

	test("moves with its instance, with the hosts that its repository allows", async () => {
		const { laptop, box } = await startMachines();
		const server = await startServer();
		git(startProject(laptop), "config", "pi-fleet.sandboxHost", server.host);
		await laptop.spawn("a", { sandbox: true });
		await run(laptop, "a", "echo mine >work");
		for (const [name, machine] of Object.entries({ box, laptop })) {
			const { address } = await laptop.client.move(name === "box" ? "a" : "box:a", name);
			expect(await run(laptop, address, `cat work; ${probeOf(machine)}; curl -s ${server.host}`)).toMatch(
				/^mine\nconfined\nserved/,
			);
		}
	});

	test("holds for the subagents of a sandboxed instance, which cannot go to the background", async () => {
		const fleet = await startFleet({ script: backgroundScript });
		const task = `run: ${probeOf(fleet)} | tee seen`;
		startProject(fleet, { ".gitignore": ".env\n" });
		await fleet.spawn("a", { sandbox: true });
		const answerTo = async (prompt) => (await fleet.client.prompt("a", prompt)).text;
		expect(await answerTo(callText("subagent", { task, isolate: true }))).toMatch(/ran: confined.*seen/s);
		expect(await answerTo(callText("subagent", { task }))).toContain("ran: confined");
		expect(await answerTo(inBackground({ task }))).toContain("runs in the foreground");

		await answerTo(callText("subagent", { task: "run: echo alone >alone; echo key >.env", isolate: true }));
		await run(fleet, "a", "rm seen");
		expect((await fleet.client.clone("a")).notes).toContainEqual(expect.stringMatching(/subagents left.*stays behind/));
		const { kept, notes } = await fleet.client.remove("a");
		const saved = Object.values(readTree(join(kept, "subagents")));
		expect(saved).toEqual(expect.arrayContaining([expect.stringContaining("+alone"), "key\n"]));
		expect(notes).toEqual([expect.stringContaining(join(kept, "subagents"))]);
	});

	test("saves each subagent's patch, also when their ignored files are too large to save", async () => {
		const fleet = await startFleet({ script: backgroundScript });
		startProject(fleet, { ".gitignore": "big\n" });
		await fleet.spawn("a", { sandbox: true });
		const tasks = ["one", "two"].map((name) => ({ task: `run: echo ${name} >${name}; truncate -s 60M big` }));
		await fleet.client.prompt("a", callText("subagent", { tasks, isolate: true }));

		await expect(fleet.client.remove("a")).rejects.toThrow(/over the 100 MiB .*-subagent-/);
		const { kept } = await fleet.client.remove("a", { force: true });
		const patches = globSync(join(kept, "subagents/*/changes.patch")).map((file) => readFileSync(file, "utf8"));
		expect(patches.map((patch) => patch.match(/^\+\w+$/m)[0]).sort()).toEqual(["+one", "+two"]);
	});

	test("holds for the judge of sandboxed candidates", async () => {
		const fleet = await startFleet();
		startProject(fleet);
		const secret = fleet.write(".ssh/id_ed25519", "the key");
		await fleet.json("try", "run: echo $PI_FLEET_INSTANCE >file", "--label", "t", "-n", "2", "--sandbox");
		fleet.model.script = (turn) => {
			if (turn.toolResult === undefined) return turn.callTool("read", { path: secret });
			return turn.reply(
				JSON.stringify({ ranking: ["A.patch", "B.patch"].map((patch) => ({ patch, reason: turn.toolResult })) }),
			);
		};
		const { candidates } = await fleet.client.compare("t", { judge: true });
		expect(candidates[0].reason).toContain("ENOENT");
	});

	test("confines an isolated subagent where the machine's setting asks for it, and not one that shares files", async () => {
		const fleet = await startFleet({ script: backgroundScript, config: { sandbox: true } });
		startProject(fleet);
		const parent = startParent(fleet);
		const task = `run: ${probeOf(fleet)}`;
		expect((await parent.delegate({ task, isolate: true })).text).toContain("ran: confined");
		expect((await parent.delegate({ task })).text).not.toContain("ran: confined");
	});

	test("confines a role that asks for it, in the foreground and in the background", async () => {
		const fleet = await startFleet({ script: backgroundScript });
		const probe = probeOf(fleet);
		git(startProject(fleet), "config", "pi-fleet.setup", `${probe} >$HOME/set-up`);
		fleet.write(".pi/agent/agents/boxed.md", agentFile("boxed", "sandbox: true"));
		const parent = startParent(fleet);
		const call = { agent: "boxed", task: `run: cat ~/set-up; ${probe} | tee seen` };
		expect((await parent.delegate(call)).text).toMatch(/ran: confined\nconfined.*seen/s);
		await parent.delegate({ ...call, background: true });
		await resultTurn(fleet.model, "ran: confined\nconfined");
		expect([join(fleet.project, "seen"), join(fleet.home, "set-up")].filter(existsSync)).toEqual([]);
		expect((await fleet.json("spawn", "--agent", "boxed")).instance.sandbox).toBe(true);
	});
});
