import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { git, makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { agentFile, delegatingScript, startParent } from "../support/pi-parent.ts";

/** A child that is told of a failed check makes the file `fixed`. */
function script(turn) {
	if (!turn.prompt.startsWith("The check")) delegatingScript(turn);
	else if (turn.toolResult === undefined) turn.callTool("bash", { command: "touch fixed" });
	else turn.reply("Fixed it.");
}

test("a role's check holds its child until it passes, here and on another machine, and fails the task if it never does", async () => {
	const { laptop, model } = await startMachines(undefined, { script });
	makeRepository(laptop.project, { "a.txt": "a\n" });
	laptop.write(".pi/agent/agents/fixer.md", agentFile("fixer", "check: true"));
	laptop.write(".pi/agent/agents/hopeless.md", agentFile("hopeless", "check: echo broken; exit 2\nrounds: 2"));
	const parent = startParent(laptop);
	expect((await parent.delegate({ agent: "fixer", task: "do it" })).text).toContain("pi-fleet.check is not set");
	expect(model.turns).toHaveLength(2);

	git(laptop.project, "config", "pi-fleet.check", "test -e fixed");
	const far = await parent.delegate({ agent: "fixer", task: "do it", machine: "box" });
	expect(far.details.results[0]).toMatchObject({
		status: "done",
		check: { command: "test -e fixed", passed: true, rounds: 2 },
		changes: { patch: { fileCount: 1 } },
	});
	expect(far.text).toContain("The check passed in round 2.");
	expect(existsSync(join(laptop.project, "fixed"))).toBe(false);

	const failed = await parent.delegate({ agent: "hopeless", task: "do it" });
	expect(failed).toMatchObject({
		isError: true,
		text: expect.stringContaining("after 2 rounds, which is the limit. Its last line: broken"),
	});

	const { promptId } = await laptop.json("spawn", "--agent", "hopeless", "--prompt", "do it", "--rounds", "1");
	expect((await laptop.json("wait", promptId)).outcome.check).toMatchObject({
		passed: false,
		rounds: 1,
		limit: "rounds",
	});
});
