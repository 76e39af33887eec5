import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readTree, writeFiles } from "../support/git.ts";
import { CURRENT, RELEASES } from "./builds.ts";
import { PATIENCE, pathsIn, startMachine, startPair, until, untilLinked } from "./machine.ts";

describe.each(RELEASES)("state written by $name", (release) => {
	test("keeps its stopped, sleeping and running instances, with their options, sessions and outcomes", async () => {
		const laptop = await startMachine(release);
		const labels = ["asleep", "stopped", "running"];
		const options = { model: "scripted/main", thinking: "high", budget: 5, args: ["--tools", "read"] };
		await laptop.run("list");
		const released = laptop.connect(release);
		async function use(label) {
			await released.spawn({ label, cwd: laptop.project, ...options });
			await released.prompt(label, `I am ${label}`, { commandId: "first" });
			await released.submit(label, "nobody reads this");
			await until(released, label, ({ unread, activity }) => unread && activity === "idle");
		}
		await use("asleep");
		laptop.configure({ sleepAfterSeconds: 0.2 });
		await until(released, "asleep", ({ reason, status }) => status === "stopped" && reason === "asleep");
		laptop.configure({});
		// A new supervisor has surely read the new setting, so the next two stay awake.
		await laptop.run("shutdown");
		await laptop.run("list");
		await use("stopped");
		await released.wait("stopped");
		await released.stop("stopped");
		await use("running");
		const { instances } = await laptop.run("list");
		expect(instances.map(({ status, reason }) => reason ?? status)).toEqual(["asleep", "by request", "online"]);
		const sessions = () => instances.map(({ sessionFile }) => readFileSync(sessionFile, "utf8"));
		const written = sessions();

		await laptop.upgrade();

		const current = laptop.connect(CURRENT);
		await until(current, "running", ({ activity }) => activity === "idle");
		expect(await current.list()).toMatchObject({ instances, warnings: [] });
		expect(sessions()).toEqual(written);
		expect((await laptop.run("inbox")).unread.map(({ label }) => label)).toEqual(["asleep", "running"]);
		for (const label of labels) {
			expect(JSON.stringify((await laptop.run("logs", label)).entries)).toContain(`echo: I am ${label}`);
			expect((await laptop.run("wait", label)).outcome.text).toBe("echo: nobody reads this");
			expect((await current.prompt(label, "sent twice", { commandId: "first" })).text).toBe(`echo: I am ${label}`);
			if (label === "stopped") await laptop.run("resume", label);
			expect(await laptop.answerTo(label, "a release later")).toBe("echo: a release later");
			const turn = await laptop.model.nextTurn("a release later");
			expect(turn.textsOf("user")).toEqual([`I am ${label}`, "nobody reads this", "a release later"]);
			expect(turn.toolNames).toEqual(["read"]);
			expect(await laptop.status(label)).toMatchObject({ thinking: "high", budget: 5, cost: expect.closeTo(0.006, 6) });
		}
	});

	test("keeps the effect of every setting in config.json", async () => {
		const laptop = await startMachine(release);
		const notices = laptop.write("notices", "");
		const settings = {
			sleepAfterSeconds: 0,
			warmSpares: 2,
			maxRunning: 1,
			maxTransferBytes: 100_000,
			envCommand: "echo FROM_CONFIG=yes",
			notifyCommand: `cat >> ${notices}`,
		};
		const file = laptop.configure(settings);
		await laptop.run("spawn", "--label", "old");

		await laptop.upgrade();

		await laptop.run("spawn", "--label", "new", "--prompt", "run: echo $FROM_CONFIG");
		expect(await laptop.status("old")).toMatchObject({ status: "stopped", reason: "asleep" });
		await expect.poll(() => readFileSync(notices, "utf8"), PATIENCE).toContain("new");
		expect((await laptop.run("wait", "new")).outcome.text).toBe("ran: yes");
		writeFiles(laptop.project, { "large.txt": "x".repeat(200_000) });
		expect(await laptop.attempt(["spawn", "--worktree"])).toMatchObject({ code: "workspace_too_large" });
		expect(JSON.parse(readFileSync(file, "utf8"))).toEqual(settings);
	});

	test("keeps its fleet, and its workspaces know what has been pulled", async () => {
		const { laptop, box } = await startPair(release);
		const write = (address, file) => laptop.run("prompt", address, `run: echo ${file} > ${file}`);
		await laptop.run("spawn", "--label", "unpulled", "--worktree");
		await write("unpulled", "unpulled.txt");
		const partlyPulled = { near: ["--worktree"], "box:far": ["--on", "box"] };
		for (const [address, place] of Object.entries(partlyPulled)) {
			const label = address.replace("box:", "");
			await laptop.run("spawn", "--label", label, ...place);
			await write(address, `${label}-1.txt`);
			await laptop.run("pull", address);
			await write(address, `${label}-2.txt`);
			// A pull that forgot the first one would conflict with this edit, or undo it.
			writeFiles(laptop.project, { [`${label}-1.txt`]: "changed at home\n" });
		}
		const addresses = ["unpulled", "near", "box:far"];
		const patches = () => Promise.all(addresses.map(async (address) => (await laptop.run("diff", address)).patch));
		const before = await patches();
		expect(before).toEqual(["unpulled", "near-2", "far-2"].map((name) => expect.stringContaining(`+${name}.txt`)));
		const members = async () => (await laptop.run("machines")).machines.map(({ name, role }) => [name, role]);
		for (const machine of [laptop, box]) await machine.run("shutdown", "--stop-instances");

		for (const machine of [laptop, box]) machine.replacePackage();
		await box.run("list");
		await untilLinked(laptop);

		expect(await members()).toEqual([
			["laptop", "operator"],
			["box", "worker"],
		]);
		expect(await patches()).toEqual(before);
		for (const address of addresses) {
			expect(await laptop.attempt(["rm", address])).toMatchObject({ code: "unpulled_work" });
		}
		const { instance: twin } = await laptop.run("clone", "near", "--worktree", "--label", "twin");
		expect(pathsIn(await laptop.run("pull", "twin"))).toEqual(["near-2.txt"]);
		expect(pathsIn(await laptop.run("pull", "near"))).toEqual([]);
		expect(pathsIn(await laptop.run("pull", "box:far"))).toEqual(["far-2.txt"]);
		const { instance: moved } = await laptop.run("move", "unpulled", "--to", "box");
		expect(pathsIn(await laptop.run("pull", "box:unpulled"))).toEqual(["unpulled.txt"]);
		expect(readTree(laptop.project)).toEqual({
			"app.txt": "edited\n",
			"unpulled.txt": "unpulled.txt\n",
			"near-1.txt": "changed at home\n",
			"near-2.txt": "near-2.txt\n",
			"far-1.txt": "changed at home\n",
			"far-2.txt": "far-2.txt\n",
		});

		const pulled = [await laptop.status("box:far"), twin, moved];
		expect(pulled.filter(({ cwd }) => existsSync(join(cwd, "app.txt")))).toHaveLength(3);
		// Work that was pulled and then written over is no longer at home.
		for (const { address } of pulled.slice(0, 2))
			expect(await laptop.attempt(["rm", address])).toMatchObject({ code: "unpulled_work" });
		for (const file of ["near-1.txt", "far-1.txt"]) writeFiles(laptop.project, { [file]: `${file}\nadded at home\n` });
		await laptop.run("rm", ...pulled.map(({ address }) => address));
		expect(pulled.filter(({ cwd }) => existsSync(cwd))).toEqual([]);
		expect((await laptop.run("invite")).token).toMatch(/^pifleet/);
	});
});
