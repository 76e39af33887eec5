import { expect, test } from "vitest";
import { echoScript } from "../../demo/scripted-model.ts";
import { git, makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

test("a job moves between two rounds with its queue, and whoever waits for it gets its one outcome", async () => {
	const { laptop, box, model } = await startMachines();
	makeRepository(laptop.project, { "a.test.js": "" });
	await laptop.spawn("api");
	// The check hangs on the laptop, and passes anywhere else.
	const until = `test "$HOME" != '${laptop.home}' || exec sleep 600; test -e made`;
	const prompting = laptop.start(["--json", "prompt", "api", "run: touch made; echo >> a.test.js", "--until", until]);
	await laptop.until("api", ({ doing }) => doing === "running the check");
	const queued = await laptop.client.submit("api", "the next");
	const waiting = laptop.client.wait("api");

	await laptop.client.move("api", "box");
	expect(JSON.parse((await prompting.done).stdout).outcome).toMatchObject({
		kind: "answered",
		check: { passed: true, rounds: 1, changedTests: ["a.test.js"] },
	});
	expect(await laptop.client.outcome(queued)).toMatchObject({ text: "echo: the next" });
	expect(await waiting).toMatchObject({ instance: { machine: "box" }, outcome: { text: "echo: the next" } });
	expect(model.turns).toHaveLength(3);
	expect((await laptop.client.status("api")).failures).toBeUndefined();
	expect((await laptop.client.report()).jobs.map(({ instance, outcome }) => [instance, outcome])).toEqual([
		["box:api", "answered"],
		["box:api", "answered"],
	]);
	expect((await box.client.status("api")).lastOutcome).toBe("answered");
});

test("a job that waits for a quota goes on waiting after a failed move and after a real one", async () => {
	const { laptop, model } = await startMachines(undefined, { script: (turn) => turn.rateLimit(3600) });
	makeRepository(laptop.project, { "a.txt": "" });
	await laptop.spawn("api", { waitForQuota: true });
	const outcome = laptop.client.prompt("api", "the task");
	const { resumeAt } = await laptop.until("api", (now) => now.resumeAt);

	git(laptop.project, "config", "pi-fleet.setup", "false");
	await expect(laptop.client.move("api", "box")).rejects.toThrow();
	expect(await laptop.client.status("api")).toMatchObject({ status: "online", resumeAt });
	git(laptop.project, "config", "--unset", "pi-fleet.setup");
	expect(await laptop.client.move("api", "box")).toMatchObject({ resumeAt, waitForQuota: true, task: "the task" });

	model.script = echoScript;
	await laptop.client.resume("box:api");
	expect(await outcome).toMatchObject({ kind: "answered", text: expect.stringContaining("Continue") });
});
