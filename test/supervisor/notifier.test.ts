import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Condition } from "../../protocol/condition.ts";
import { makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { listenOnLoopback } from "../support/radius-proxies.ts";

test("notifyCommand hears once of each answer, failure, question and budget, on any machine, even one it was down for", async () => {
	const heard = [];
	const changed = new Condition();
	const webhook = createServer(async (request, response) => {
		heard.push(await json(request));
		response.end();
		changed.notify();
	});
	const { url } = await listenOnLoopback(webhook);
	const hears = (count) => changed.until(() => heard.length >= count);
	const { laptop, box, model } = await startMachines();
	laptop.configure({ notifyCommand: `node -e 'fetch("${url}", { method: "POST", body: fs.readFileSync(0) })'` });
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
