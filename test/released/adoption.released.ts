import { describe, expect, test } from "vitest";
import { CURRENT, RELEASES } from "./builds.ts";
import { startMachine, TEST_EXTENSION, until } from "./machine.ts";

describe.each(RELEASES)("agents started by $name", (release) => {
	test.each(["shutdown", "kill -9"])("are adopted mid-turn after %s, and lose no event or prompt", async (ending) => {
		const laptop = await startMachine(release);
		const { model } = laptop;
		const { pid, agentPid } = (await laptop.run("spawn", "--label", "api")).instance;
		const released = laptop.connect(release);
		const events = await released.events("api");
		const waiting = released.prompt("api", "hold");
		const turn = await model.nextTurn("hold");
		const queued = await released.submit("api", "queued");
		turn.say("one ");

		laptop.replacePackage();
		const supervisor = laptop.supervisorPid();
		if (ending === "shutdown") await laptop.run("shutdown");
		else process.kill(supervisor, "SIGKILL");
		turn.say("two ");
		await laptop.run("list");

		const current = laptop.connect(CURRENT);
		const adopted = await until(current, "api", ({ activity }) => activity);
		expect(adopted).toMatchObject({ status: "online", activity: "working", queued: 1, pid, agentPid });
		expect(laptop.supervisorPid()).not.toBe(supervisor);
		turn.reply("three");
		expect(await waiting).toMatchObject({ kind: "answered", text: "one two three" });
		expect(await current.outcome(queued)).toMatchObject({ kind: "answered", text: "echo: queued" });
		let streamed = "";
		for await (const { event } of events) {
			if (event.type === "agent_settled") break;
			streamed += event.assistantMessageEvent?.delta ?? "";
		}
		expect(streamed).toBe("one two three");
		expect(model.turns.map(({ prompt }) => prompt)).toEqual(["hold", "queued"]);
	});

	test("keep their open question, and can be cloned, aborted, put to sleep and restarted", async () => {
		const laptop = await startMachine(release);
		const { model } = laptop;
		const { instance: asking } = await laptop.run("spawn", "--label", "asking", "--", "-e", TEST_EXTENSION);
		const { instance: busy } = await laptop.run("spawn", "--label", "busy", "--prompt", "hold");
		await laptop.run("prompt", "asking", "run: echo guarded", "--no-wait");
		const { questions } = await until(laptop.connect(release), "asking", ({ activity }) => activity === "waiting");
		await model.nextTurn("hold");

		await laptop.upgrade();

		const current = laptop.connect(CURRENT);
		expect(await until(current, "asking", ({ activity }) => activity)).toMatchObject({ questions, pid: asking.pid });
		await laptop.run("answer", questions[0].id, "--yes");
		expect((await laptop.run("wait", "asking")).outcome.text).toBe("ran: guarded");

		await laptop.run("clone", "busy", "--label", "twin", "--prompt", "branched");
		expect((await model.nextTurn("branched")).textsOf("user")).toEqual(["hold", "branched"]);
		expect((await current.rpc("busy", { type: "get_state" })).data.isStreaming).toBe(true);
		await laptop.run("abort", "busy");
		expect(await current.wait("busy")).toMatchObject({ instance: { pid: busy.pid }, outcome: { kind: "aborted" } });

		await current.submit("busy", "hold again");
		await model.nextTurn("hold again");
		process.kill(busy.pid, "SIGKILL");
		const restarted = await until(current, "busy", ({ status, pid }) => status === "online" && pid !== busy.pid);
		expect(restarted).toMatchObject({ lastOutcome: "interrupted", sessionFile: busy.sessionFile });

		laptop.configure({ sleepAfterSeconds: 0.2 });
		expect(await until(current, "asking", ({ status }) => status === "stopped")).toMatchObject({ reason: "asleep" });
		laptop.configure({});
		expect(await laptop.answerTo("asking", "awake")).toBe("echo: awake");
	});
});
