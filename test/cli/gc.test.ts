import { existsSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { git, makeRepository, readTree } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

test("gc removes landed work and what nothing refers to, on every machine, and keeps the rest", async () => {
	const { laptop, box } = await startMachines();
	const { project, client } = laptop;
	makeRepository(project, { file: "1\n" });
	for (const [key, value] of Object.entries({ name: "Me", email: "me@example.com" }))
		git(project, "config", `user.${key}`, value);
	const work = async (address, command, ...flags) => {
		await laptop.cli("spawn", "--label", address.replace("box:", ""), ...flags);
		await client.prompt(address, `run: ${command}`);
	};
	await work("box:landed", "echo a > a", "--on", "box");
	await work("unpulled", "echo b > b", "--worktree", "--total-budget", "5");
	await work("stashed", "echo 2 > file; git stash; echo c > c", "--worktree");
	await client.remove((await laptop.spawn("capped", { totalBudget: 5 })).id);
	expect(await laptop.cli("land", "box:landed", "stashed")).toMatchObject({ code: 0 });

	const folders = ["origins", "caches", "outboxes"].map((name) => `workspaces/${name}`).concat("totals");
	const namesIn = ({ stateDir }, folder) =>
		existsSync(join(stateDir, folder)) ? readdirSync(join(stateDir, folder)) : [];
	const hoursAgo = new Date(Date.now() - 7_200_000);
	for (const machine of [laptop, box])
		for (const folder of folders)
			for (const name of namesIn(machine, folder)) utimesSync(join(machine.stateDir, folder, name), hoursAgo, hoursAgo);
	const going = ({ items }) => items.flatMap(({ machine, kind, kept }) => (kept ? [] : `${machine} ${kind}`)).sort();

	const fromWorker = await box.json("gc", "--dry-run");
	expect([going(fromWorker), fromWorker.warnings]).toEqual([[], [expect.stringContaining("Origins and ledgers stay")]]);
	const listed = await laptop.cli("gc", "--all-machines", "--dry-run");
	expect(listed.stdout).toMatch(/box +workspace +landed +[\d.]+ KiB +would be removed/);
	expect(listed.stdout).toMatch(/unpulled .* kept: has work that is not pulled/);
	expect(listed.stdout).toMatch(/stashed .* kept: .*commits on stash/);
	expect(namesIn(box, "workspaces/worktrees")).toHaveLength(1);

	const result = await laptop.json("gc", "--all-machines");
	expect(going(result)).toEqual(["box cache", "box workspace", "laptop ledger", "laptop origin"]);
	expect(result.bytes).toBeGreaterThan(0);
	expect(["worktrees", "caches", "removed"].map((name) => namesIn(box, `workspaces/${name}`).length)).toEqual([
		0, 0, 1,
	]);
	expect(namesIn(laptop, "totals")).toHaveLength(1);
	expect(going(await laptop.json("gc", "--machine", "box", "--older-than", "0s"))).toEqual(["box patch"]);

	await client.pull("unpulled");
	expect(Object.keys(readTree(project)).sort()).toEqual(["a", "b", "c", "file"]);
	expect(going(await client.gc())).toEqual([]);
	await client.stop("unpulled");
	expect(going(await client.gc())).toContain("laptop workspace");
	expect((await laptop.cli("doctor")).stdout).toMatch(/disk +[\d.]+ [KM]iB in workspaces, .* in sessions, .* free/);
});

test("gc keeps a landed instance that is starting again", async () => {
	const fleet = await startFleet();
	const { project, client, home } = fleet;
	makeRepository(project, { file: "1\n" });
	for (const [key, value] of Object.entries({ name: "Me", email: "me@example.com" }))
		git(project, "config", `user.${key}`, value);
	await fleet.spawn("api", { worktree: true });
	await client.prompt("api", "run: echo a > a");
	expect(await fleet.cli("land", "api")).toMatchObject({ code: 0 });
	await client.stop("api");
	fleet.write(
		".pi/agent/extensions/slow.ts",
		`import { existsSync } from "node:fs";
		export default async () => {
			while (!existsSync(${JSON.stringify(join(home, "go"))})) await new Promise((done) => setTimeout(done, 50));
		};`,
	);
	const resuming = fleet.cli("resume", "api");
	await expect.poll(async () => (await client.status("api")).status, { timeout: 30_000 }).toBe("starting");
	expect((await client.gc()).items).toContainEqual(expect.objectContaining({ name: "api", kept: "at work" }));
	fleet.write("go", "");
	expect(await resuming).toMatchObject({ code: 0 });
});

test("gc says where it saved the files that no patch holds", async () => {
	const { project, client, cli } = await startFleet();
	makeRepository(project, { ".gitignore": "notes.txt\n" });
	await cli("spawn", "--label", "api", "--worktree");
	await client.prompt("api", "run: echo a > a; echo mine > notes.txt");
	await client.pull("api");
	await client.stop("api");

	const { stderr } = await cli("gc");

	const [, folder] = /^Warning: api: No patch holds these, .* in (\S+): notes\.txt\.$/m.exec(stderr);
	expect(readTree(folder)).toEqual({ "notes.txt": "mine\n" });
});
