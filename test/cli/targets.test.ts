import { join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

test("rm takes a label or four characters of an id", async () => {
	const fleet = await startFleet();
	const [{ id }] = await Promise.all([fleet.spawn("precious"), fleet.spawn("z")]);
	expect(await fleet.json("rm", "z", "--force")).toMatchObject({ ok: true });
	for (const length of [1, 3])
		expect(await fleet.json("rm", id.slice(0, length), "--force")).toMatchObject({ code: "ambiguous_instance" });
	expect(await fleet.json("rm", id.slice(0, 4))).toMatchObject({ ok: true, instance: { label: "precious" } });
});

test("list counts the other machines' instances, and list, stop and rm filter by machine, repository and label", async () => {
	const { laptop, box } = await startMachines();
	makeRepository(laptop.project, { "src/a.txt": "a\n" });
	await Promise.all([
		laptop.spawn("fix-1"),
		laptop.spawn("notes", { cwd: laptop.home }),
		laptop.spawn("fix-2", { on: "box", worktree: true }),
		box.spawn("theirs"),
	]);
	const labels = async (...args) => (await laptop.json(...args)).instances.map(({ label }) => label).sort();

	expect((await laptop.cli("list")).stderr).toContain("Other machines have 2 instances.");
	expect(await labels("list", "--machine", "box")).toEqual(["fix-2", "theirs"]);
	expect(await labels("list", "--all-machines", "--repo", join(laptop.project, "src"))).toEqual(["fix-1", "fix-2"]);
	expect(await laptop.json("stop", "--all", "--machine", "bx")).toMatchObject({ code: "unknown_machine" });
	expect(await laptop.json("stop", "--label", "fix-*")).toMatchObject({ code: "bad_request" });
	expect(await labels("stop", "--all", "--machine", "laptop")).toEqual(["fix-1", "notes"]);
	expect(await labels("rm", "--all", "--label", "fix-*")).toEqual(["fix-1", "fix-2"]);
	expect(await labels("list", "--all-machines")).toEqual(["notes", "theirs"]);
});
