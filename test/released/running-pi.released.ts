// A running Pi loads parts of the package on first use, so after an upgrade it runs a mix of both builds.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startParent } from "../support/pi-parent.ts";
import { RELEASES } from "./builds.ts";
import { PATIENCE, startMachine, startPair, subagentCall, untilLinked } from "./machine.ts";

/** Each starts a Pi on laptop, and returns a function that types a line into it and resolves with what it says. */
const KINDS_OF_PI = {
	async "a plain Pi"(laptop) {
		const pi = startParent(laptop, { load: ["-e", laptop.packageDir] });
		return async (message) => {
			if (!message.startsWith("/")) {
				await pi.prompt(message);
				return (await pi.send({ type: "get_last_assistant_text" })).data.text;
			}
			const earlier = pi.notices().length;
			await pi.send({ type: "prompt", message });
			return pi
				.notices()
				.slice(earlier)
				.map((notice) => notice.message)
				.join("\n");
		};
	},
	async "an instance"(laptop) {
		await laptop.run("spawn", "--label", "parent");
		return (message) => laptop.answerTo("parent", message);
	},
};

const addressIn = (notice) => notice.match(/pi-fleet attach (\S+)`/)?.[1] ?? notice;

describe.each(RELEASES)("after the package of $name is replaced", (release) => {
	describe.each(Object.keys(KINDS_OF_PI))("%s", (kind) => {
		test.each([
			{ story: "that had only talked", before: ["hello"] },
			{ story: "that had delegated", before: ["/fleet", subagentCall({ task: "early" }), "/handoff go on"] },
		])("$story runs subagents, /fleet and /handoff", async ({ before }) => {
			const { laptop, model } = await startPair(release);
			const say = await KINDS_OF_PI[kind](laptop);
			for (const message of before) await say(message);
			const asked = model.turns.map(({ prompt }) => prompt).join("\n");
			expect(asked).toMatch(/^hello$|<task>\nearly\n.*the brief/s);

			await laptop.upgrade();
			await untilLinked(laptop);

			expect(await say(subagentCall({ task: "run: cat app.txt" }))).toContain("ran: edited");
			for (const place of [{ isolate: true }, { machine: "box" }]) {
				const report = await say(subagentCall({ ...place, task: "run: cat app.txt; echo child > app.txt" }));
				expect(report).toMatch(/ran: edited.*app.txt \| \+1 -1/s);
			}
			expect(laptop.read("app.txt")).toBe("edited\n");

			const twin = addressIn(await say("/fleet clone"));
			expect(await laptop.answerTo(twin, "next")).toBe("echo: next");
			expect(model.turns.at(-1).textsOf("user")).toContain(subagentCall({ task: "run: cat app.txt" }));
			const heir = addressIn(await say("/handoff --to box ship it"));
			expect((await laptop.run("wait", heir)).outcome.text).toMatch(/the brief.*ship it/s);
			// With no supervisor running, the Pi has to start one.
			await laptop.run("shutdown");
			expect(await say("/fleet")).toContain(`${twin}: idle`);
			await untilLinked(laptop);
			const refusal = await say("/fleet move").catch(({ message }) => message);
			expect(refusal).toContain("needs a machine. Usage:");

			await say("/handoff finish here");
			const first = await model.nextTurn((turn) => /the brief.*finish here$/s.test(turn.prompt));
			expect(first.textsOf("user")).toHaveLength(1);
			expect(await say(subagentCall({ task: "in the new session" }))).toContain("echo: in the new session");
		});
	});

	test("the processes of a subagent end when its Pi is killed", async () => {
		const laptop = await startMachine(release);
		const pi = startParent(laptop, { load: ["-e", laptop.packageDir] });
		pi.delegate({ task: "run: touch running; exec sleep 600" }).catch(() => {});
		await expect.poll(() => existsSync(join(laptop.project, "running")), PATIENCE).toBe(true);
		expect(laptop.processes().length).toBeGreaterThan(2);

		laptop.replacePackage();
		pi.child.kill("SIGKILL");

		await expect.poll(laptop.processes, PATIENCE).toEqual([]);
	});

	test("its supervisor, until it is restarted, runs instances on the current agent", async () => {
		const laptop = await startMachine(release);
		// A spare would be an agent of the release.
		laptop.configure({ warmSpares: 0 });
		await laptop.run("list");
		const supervisor = laptop.supervisorPid();

		laptop.replacePackage();

		await laptop.run("spawn", "--label", "api", "--worktree");
		expect(await laptop.answerTo("api", subagentCall({ task: "run: echo new | tee new.txt" }))).toContain("ran: new");
		await laptop.run("pull", "api");
		expect(laptop.read("new.txt")).toBe("new\n");
		expect(laptop.supervisorPid()).toBe(supervisor);
	});
});
