import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { FLEET_BIN } from "../demo/scratch-home.ts";
import { PACKAGE_ROOT } from "../pi/package-root.ts";
import { startFleet } from "./support/fleet.ts";
import { git, makeRepository, writeFiles } from "./support/git.ts";

/** The command that the model runs for each ticket. */
const WORK = {
	"Fix the typo in the greeting": "echo Hello > greeting.txt",
	"Accept two-digit years": "echo 26 > years.txt; echo years >> CHANGELOG",
	"Export as CSV": "echo a,b > export.csv; echo csv >> CHANGELOG",
	"Make the search faster": "echo fast > search.txt",
};
const RESOLVE = "grep -v '^[<=>]' CHANGELOG > merged; mv merged CHANGELOG";

test("the commands of the guide take four tickets to four commits", { timeout: 300_000 }, async () => {
	const script = (turn) =>
		turn.toolResult === undefined
			? turn.callTool("bash", { command: WORK[turn.prompt] ?? RESOLVE })
			: turn.reply("Done.");
	const fleet = await startFleet({ script, defaults: true });
	const { project, env } = fleet;
	fleet.write(join(project, "test.sh"), "#!/bin/sh\n! grep '<<<' CHANGELOG\n", { mode: 0o755 });
	makeRepository(project, { "greeting.txt": "Helo\n", CHANGELOG: "first\n", "mine.txt": "old\n" });
	git(project, "config", "user.name", "User");
	git(project, "config", "user.email", "user@example.com");
	writeFiles(project, { "mine.txt": "my edit\n" });

	const guide = readFileSync(join(PACKAGE_ROOT, "docs/four-tickets.md"), "utf8");
	const commands = [...guide.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block).join("");
	const bin = fleet.write("bin/pi-fleet", `#!/bin/sh\nexec "${process.execPath}" "${FLEET_BIN}" "$@" </dev/null`, {
		mode: 0o755,
	});
	const PATH = `${dirname(bin)}:${env.PATH}`;
	const { stdout } = await promisify(execFile)("sh", ["-ec", commands], { cwd: project, env: { ...env, PATH } });

	expect(stdout).toContain("1 repair");
	expect(git(project, "log", "-4", "--format=%s").trim().split("\n").sort()).toEqual(Object.keys(WORK).sort());
	expect(git(project, "show", "HEAD:CHANGELOG").trim().split("\n").sort()).toEqual(["csv", "first", "years"]);
	expect(git(project, "status", "--porcelain").trim()).toBe("M mine.txt");
});
