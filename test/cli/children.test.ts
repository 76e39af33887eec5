import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { startParent } from "../support/pi-parent.ts";

test("an instance ships work through the pi-fleet on its PATH, and --children leaves the others alone", async () => {
	const fleet = await startFleet({ config: { maxChildren: 2, maxDepth: 1 } });
	const { client, project } = fleet;
	makeRepository(project, { "a.txt": "one\n" });
	fleet.write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
	const boss = await fleet.spawn("boss", { totalBudget: 1 });
	await client.clone("boss", { label: "bystander", worktree: true });
	const run = async (command, inside = "boss") => (await client.prompt(inside, `run: ${command}`)).text;
	const spawn = (name) =>
		`pi-fleet spawn --worktree --label ${name} --until 'test -e ${name}.txt' --prompt 'run: echo ${name} > ${name}.txt'`;

	// Three at once, so that none is on record when the others are counted.
	const spawned = await run(`${["x", "y", "z"].map(spawn).join(" & ")} & wait; pi-fleet wait --children`);
	expect(spawned.match(/maxChildren is 2/g)).toHaveLength(1);
	const children = (await client.list()).instances.filter(({ startedBy }) => startedBy === boss.id);
	const totals = [expect.objectContaining({ id: boss.totals[0].id })];
	expect(children).toEqual(
		Array(2).fill(expect.objectContaining({ parent: boss.id, depth: 1, lastOutcome: "answered", totals })),
	);
	expect(await run("pi-fleet spawn", children[0].id)).toContain("maxDepth is 1");
	expect((await client.prompt(children[0].id, "/fleet clone")).text).toContain("Cloned to");
	await client.remove((await client.list()).instances.at(-1).id);
	expect((await fleet.cli("wait", "--children")).stderr).toContain("--children is for a command that an agent runs");
	expect(await run("pi-fleet list --children")).not.toMatch(/bystander|boss/);

	expect(await run("pi-fleet land --children --check true --rm")).toMatch(/\n\w +landed .*\n\w +landed /);
	for (const { label } of children) expect(readFileSync(join(project, `${label}.txt`), "utf8")).toBe(`${label}\n`);
	expect((await client.list()).instances.map(({ label }) => label)).toEqual(["boss", "bystander"]);

	const plain = startParent(fleet, { env: { PATH: `${join(fleet.stateDir, "bin")}:${fleet.env.PATH}` } });
	await plain.prompt("run: pi-fleet spawn --label mine && pi-fleet stop --children");
	expect((await client.list()).instances.map(({ status }) => status)).toEqual(["online", "online", "stopped"]);
	await plain.prompt("/ship fix the login");
	expect((await fleet.model.nextTurn("Ship these tasks: fix the login")).prompt).toContain("pi-fleet land");
}, 180_000);
