import { join } from "node:path";
import { expect, test } from "vitest";
import { commitFiles, git, makeRepository, readTree, writeFiles } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";
import { delegatingScript } from "../support/pi-parent.ts";

test("work in a submodule goes to another machine, to a subagent there and back, and lands", async () => {
	const { laptop } = await startMachines(undefined, { script: delegatingScript });
	const { project, client } = laptop;
	const lib = join(project, "lib");
	makeRepository(project, {});
	git(project, "submodule", "add", makeRepository(`${project}-library`, { code: "1\n" }), "lib");
	commitFiles(project, {});
	for (const root of [project, lib])
		for (const setting of Object.entries({ "user.name": "Me", "user.email": "me@example.com" }))
			git(root, "config", ...setting);
	writeFiles(lib, { mine: "mine\n" });

	expect(await laptop.cli("spawn", "--on", "box", "--label", "far")).toMatchObject({ code: 0 });
	const { text } = await client.prompt("box:far", "run: cd lib; cat mine; echo 2 > code; git commit -qm Two code");
	expect(text).toBe("ran: mine");
	expect(await laptop.cli("move", "box:far", "--to", "laptop", "--label", "home")).toMatchObject({ code: 0 });
	const task = JSON.stringify({ machine: "box", task: "run: echo child >> lib/code" });
	expect((await client.prompt("home", `call subagent ${task}`)).text).toContain("lib/code | +1 -0");
	expect((await laptop.cli("diff", "home")).stdout).toContain("+++ b/lib/code");

	const landed = await laptop.cli("land", "home", "--rm", "--check", "grep 2 lib/code");
	expect(landed).toMatchObject({ code: 0, stderr: expect.stringContaining("you must push") });
	expect(landed.stdout).toMatch(/Two; 1 file \+1 -1; check passed; removed/);
	expect([readTree(lib).code, git(lib, "status", "--short")]).toEqual(["2\n", "?? mine"]);
	expect(git(project, "rev-parse", "HEAD:lib")).toBe(git(lib, "rev-parse", "main"));
});
