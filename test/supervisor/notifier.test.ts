import { expect, test } from "vitest";
import { makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { startWebhook } from "../support/notifications.ts";

test("notifyCommand hears once of each answer, failure, question and budget, on any machine, even one it was down for", async () => {
	const { heard, hears, notifyCommand } = await startWebhook();
	const { laptop, box, model } = await startMachines();
	laptop.configure({ notifyCommand });
	const label = "$(touch pwned) '\"";
	makeRepository(box.project, { "a.txt": "a\n" });
	await Promise.all([laptop.spawnExtended(label), box.spawn("far", { budget: 0.002, worktree: true })]);

	await laptop.client.prompt(label, "hello");
	await hears(1);
	// Neither of these is news, nor makes the answer news again.
	await laptop.client.stop(label);
	await laptop.client.resume(label);
	await laptop.client.submit(label, "/confirm");
	await hears(2);
	await laptop.client.abort(label);

	box.write(`${(await box.client.status("far")).cwd}/new.txt`, "new\n");
	await box.client.submit("far", "hold");
	const turn = await model.nextTurn("hold");
	laptop.client.close();
	await laptop.killSupervisor();
	turn.reply("done in the dark");
	await box.client.wait("far");
	await laptop.cli("list");
	await hears(4);

	model.script = (failing) => failing.fail(400, "no");
	await laptop.cli("prompt", label, "again");
	await hears(5);
	expect(heard.map(({ event, instance }) => [event, instance.machine, instance.label])).toEqual([
		["finished", "laptop", label],
		["question", "laptop", label],
		["budget", "box", "far"],
		["finished", "box", "far"],
		["failed", "laptop", label],
	]);
	expect(heard[0].summary).toBe(`laptop:${label} finished · task: hello · answer: echo: hello`);
	expect(heard[3].summary).toBe("box:far finished · task: hold · answer: done in the dark · 1 file +1 -0, not pulled");
	expect(heard[1]).toMatchObject({ summary: `laptop:${label} asks: Deploy?`, question: { method: "confirm" } });
});

test("a silent run is announced once, with what it waits on, and a question is announced a second time", async () => {
	const { heard, hears, notifyCommand } = await startWebhook();
	const { laptop, box, model } = await startMachines();
	await Promise.all([laptop.spawnExtended("asker"), laptop.spawn("thinker"), box.spawn("far")]);
	await box.beginLongBash("far");
	await laptop.client.submit("thinker", "hold");
	const turn = await model.nextTurn("hold");
	laptop.configure({ notifyCommand, stallAfterSeconds: 3 });
	await laptop.client.submit("asker", "/confirm");
	await hears(4);

	// The next supervisor knows what has been told.
	laptop.client.close();
	await laptop.killSupervisor();
	await laptop.cli("list");
	turn.reply("at last");
	await hears(5);
	expect(heard.map(({ event, summary }) => `${event}: ${summary.split(" · ")[0]}`).sort()).toEqual([
		"finished: laptop:thinker finished",
		expect.stringMatching(/^question: laptop:asker asks: /),
		expect.stringMatching(/^question: laptop:asker still asks: /),
		"stalled: box:far has been silent for 3 s in bash: echo pid=$$; exec sleep 600",
		"stalled: laptop:thinker has been silent for 3 s in a request to scripted/main",
	]);
});
