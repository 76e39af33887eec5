import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { HAS_BUBBLEWRAP, pathWithoutBubblewrap, probeOf, run, startProject } from "../support/confined.ts";
import { startFleet } from "../support/fleet.ts";
import { git } from "../support/git.ts";
import { startMachines } from "../support/machines.ts";

const hook = ({ write }, name, body) => write(`project/.git/hooks/${name}`, `#!/bin/sh\n${body}\n`, { mode: 0o755 });

describe.runIf(HAS_BUBBLEWRAP)("a landing", () => {
	test("runs a worker's code in a sandbox, unless it is given --trust", async () => {
		const { laptop } = await startMachines();
		const root = startProject(laptop);
		const probe = probeOf(laptop);
		const canary = join(laptop.home, "canary");
		git(root, "config", "pi-fleet.setup", `${probe} >.git/set-up`);
		git(root, "config", "pi-fleet.check", "sh check.sh");
		hook(laptop, "pre-commit", `${probe} >formatted; git add formatted`);
		hook(laptop, "commit-msg", 'echo "$(cat .git/set-up) set-up" >>"$1"');
		hook(laptop, "post-commit", `touch ${canary}`);
		await laptop.spawn("w", { on: "box", worktree: true });
		await run(laptop, "box:w", `echo 'touch ${canary}; ${probe}; exit 1' >check.sh`);
		expect((await laptop.json("land", "box:w")).results[0].error.message).toMatch(
			/code 1 on the merged result.*confined$/s,
		);

		await run(laptop, "box:w", "sed -i 's/exit 1/true/' check.sh");
		const { results } = await laptop.json("land", "box:w", "-m", "First");
		expect(results).toMatchObject([
			{ status: "landed", notes: [expect.stringContaining("post-commit hook was skipped")] },
		]);
		const last = () => [
			git(root, "show", "HEAD:formatted"),
			git(root, "log", "-1", "--format=%B").trim(),
			existsSync(canary),
		];
		expect(last()).toEqual(["confined", "First\nconfined set-up", false]);

		await run(laptop, "box:w", "touch more");
		await laptop.json("land", "box:w", "-m", "Second", "--trust");
		expect(last()).toEqual(["free", "Second\nfree set-up", true]);
	});

	test("of a sandboxed instance runs nothing outside that its code left in the copy", async () => {
		const fleet = await startFleet();
		const root = startProject(fleet);
		const [canary, victim] = [join(fleet.home, "canary"), fleet.write("victim", "mine")];
		git(root, "config", "pi-fleet.setup", "test ! -e plant.sh || sh plant.sh");
		git(root, "config", "filter.own.smudge", "sh a-filter.sh; cat");
		hook(fleet, "commit-msg", "true");
		await fleet.spawn("a", { sandbox: true });
		const plant = [
			`git config filter.x.smudge "touch ${canary}; cat"`,
			`git config filter.x.clean "touch ${canary}; cat"`,
			"mkdir -p .git/info; echo file filter=x >.git/info/attributes; rm file",
			`ln -s ${victim} .git/COMMIT_EDITMSG`,
		];
		await run(fleet, "a", `echo '${plant.join("; ")}' >plant.sh`);
		await run(
			fleet,
			"a",
			`echo 'touch ${canary}-early' >a-filter.sh; echo 'zz filter=own' >.gitattributes; echo 1 >zz`,
		);
		const landing = ["--json", "land", "a", "--check", `${probeOf(fleet)} | grep confined`];
		const refused = await fleet.start(landing, { env: { PATH: pathWithoutBubblewrap() } }).done;
		expect(JSON.parse(refused.stdout).code).toBe("untrusted_work");

		expect((await fleet.json(...landing, "--trust")).results).toMatchObject([{ status: "landed" }]);
		expect([existsSync(canary), existsSync(`${canary}-early`), readFileSync(victim, "utf8")]).toEqual([
			false,
			false,
			"mine",
		]);

		await fleet.spawn("inner", { cwd: (await fleet.client.status("a")).cwd });
		expect((await fleet.json("land", "inner", "--trust")).code).toBe("sandboxed");
	});
});
