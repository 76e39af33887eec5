// Writes test/fixtures/state-VERSION.tar.gz: a home as this release leaves it, which every later release must open.
// Run it once for each release, after `npm run build`. Its keys belong to no fleet but this one.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { withFleets } from "../bench/fleet.ts";
import manifest from "../package.json" with { type: "json" };
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { makeRepository, writeFiles } from "../test/support/git.ts";

await withFleets(async ({ pair }) => {
	const [laptop, box] = await pair({ warmSpares: 0, notifyCommand: "true" });
	const { client, scratch } = laptop;
	makeRepository(scratch.project, { "app.txt": "committed\n" });
	writeFiles(scratch.project, { "app.txt": "edited\n" });

	await client.spawn({ label: "api", cwd: scratch.project, budget: 5, thinking: "high", args: ["--tools", "bash"] });
	await client.prompt("api", "remember me", { commandId: "first" });
	await client.clone("api", { label: "copy", worktree: true });
	await client.prompt("copy", "run: echo unpulled > new.txt");
	await client.clone("api", { label: "gone" });
	await client.move("gone", "box");
	await client.outcome(await client.submit("box:gone", "far away"));
	await laptop.run(["shutdown", "--stop-instances"]);
	await box.run(["shutdown", "--stop-instances"]);

	writeFileSync(join(scratch.home, "written-at"), scratch.home);
	const archive = join(PACKAGE_ROOT, `test/fixtures/state-${manifest.version}.tar.gz`);
	const leftOut = ["--exclude=supervisor.log", "--exclude=*.sample", "--exclude=packages"];
	execFileSync("tar", ["-czf", archive, ...leftOut, "-C", scratch.home, "written-at", "project", ".pi/orchestrator"]);
});
