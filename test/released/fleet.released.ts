import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { git, makeRepository } from "../support/git.ts";
import { RELEASES } from "./builds.ts";
import { pathsIn, startPair, subagentCall, untilLinked } from "./machine.ts";

/** Sends work in both directions with every command that crosses machines. */
async function workAcrossMachines({ laptop, box, model }) {
	const { instance: far } = await laptop.run("spawn", "--on", "box", "--label", "far", "--budget", "5");
	expect(far).toMatchObject({ machine: "box", budget: 5, cwd: expect.stringContaining(box.stateDir) });
	expect(await laptop.answerTo("box:far", "run: cat app.txt; echo far > far.txt")).toBe("ran: edited");
	expect((await laptop.run("diff", "box:far")).patch).toMatch(/\+\+\+ b\/far.txt\n.*\n\+far\n$/);
	expect(await laptop.attempt(["rm", "box:far"])).toMatchObject({ code: "unpulled_work" });

	await laptop.run("pull", "box:far", "--branch", "from-box");
	expect(git(laptop.project, "show", "from-box:far.txt")).toBe("far");
	expect(git(laptop.project, "status", "--porcelain")).not.toContain("far.txt");

	await laptop.run("clone", "box:far", "--to", "laptop", "--label", "near");
	expect(await laptop.answerTo("near", "run: cat far.txt; echo near > near.txt")).toBe("ran: far");
	expect(pathsIn(await laptop.run("pull", "box:far"))).toEqual(["far.txt"]);
	await laptop.run("rm", "box:far");
	expect(existsSync(far.cwd)).toBe(false);

	const delegation = subagentCall({ machine: "box", task: "run: pwd; cat near.txt; echo child > child.txt" });
	const report = await laptop.answerTo("near", delegation);
	expect(report).toContain(`ran: ${box.stateDir}/`);
	expect(report).toMatch(/\nnear\n.*child.txt \| \+1 -0/s);

	await laptop.run("clone", "near", "--to", "box", "--label", "twin");
	expect(await laptop.answerTo("box:twin", "run: cat near.txt")).toBe("ran: near");
	await laptop.run("rm", "box:twin", "--force");

	await laptop.run("move", "near", "--to", "box");
	expect(await laptop.status("near")).toMatchObject({ status: "stopped", movedTo: "box:near" });
	await laptop.run("prompt", "box:near", "run: echo moved >> near.txt");
	await laptop.run("move", "box:near", "--to", "laptop", "--label", "home");
	await laptop.run("prompt", "home", "back again");
	expect((await model.nextTurn("back again")).textsOf("user")[0]).toContain("echo far > far.txt");
	expect(pathsIn(await laptop.run("pull", "home"))).toEqual(["near.txt"]);
	expect(["app.txt", "far.txt", "near.txt"].map(laptop.read)).toEqual(["edited\n", "far\n", "near\nmoved\n"]);
}

describe.each(RELEASES)("a fleet on $name", (release) => {
	test.each([
		["laptop", "box"],
		["box", "laptop"],
	])("keeps working while %s, radius and %s are upgraded in turn", async (first, last) => {
		const pair = await startPair(release);
		const { laptop, model } = pair;
		const { pid } = (await laptop.run("spawn", "--on", "box", "--label", "veteran")).instance;

		for (const name of [first, "radius", last]) {
			await laptop.run("prompt", "box:veteran", `hold for ${name}`, "--no-wait");
			const turn = await model.nextTurn(`hold for ${name}`);
			await pair[name].upgrade();
			await untilLinked(laptop);
			turn.callTool("bash", { command: `echo ${name} | tee -a upgraded.txt` });
			expect(await laptop.run("wait", "box:veteran")).toMatchObject({
				instance: { pid },
				outcome: { text: `ran: ${name}` },
			});
			expect(pathsIn(await laptop.run("pull", "box:veteran"))).toEqual(["upgraded.txt"]);
			if (name === first) await workAcrossMachines(pair);
		}
		expect(laptop.read("upgraded.txt")).toBe(`${first}\nradius\n${last}\n`);
	});
});

test("submodules stay behind with a note on the way to release 0.1.0, and a workspace that has them refuses to go", async () => {
	const { laptop, box } = await startPair(RELEASES[0]);
	await laptop.upgrade();
	await untilLinked(laptop);
	git(laptop.project, "submodule", "add", makeRepository(`${laptop.project}-library`, { code: "1\n" }), "lib");
	const { notes } = await laptop.run("spawn", "--on", "box", "--label", "far");
	expect(notes.join()).toMatch(/submodules stay behind.*: lib\..*once pi-fleet is upgraded/);
	expect(pathsIn(await laptop.run("pull", "box:far"))).toEqual([]);
	expect((await laptop.run("gc")).warnings.join()).toContain("too old");

	await laptop.run("spawn", "--worktree", "--label", "near");
	await laptop.run("prompt", "near", "run: echo 2 > lib/code");
	expect(await laptop.attempt(["move", "near", "--to", "box"])).toMatchObject({ code: "incompatible" });
	await box.upgrade();
	await untilLinked(laptop);
	await laptop.run("move", "near", "--to", "box");
	expect(pathsIn(await laptop.run("pull", "box:near"))).toEqual(["lib/code"]);
	expect(laptop.read("lib/code")).toBe("2\n");
});
