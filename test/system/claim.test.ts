import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { statePaths } from "../../state/paths.ts";
import { sessionClaimPath } from "../../state/session-claim.ts";
import { addHolder, claim, release } from "../../system/claim.ts";
import { identify } from "../../system/process-table.ts";
import { scratchDir } from "../support/scratch-dir.ts";

/** Tries for each path that it is sent, and answers with which it won. Bundled, since it starts many times. */
const RACER = `import { claim } from "./system/claim.ts";
	process.on("message", (paths) => process.send(paths.map((path) => !claim(path, "a racer"))));`;

function started(child) {
	onTestFinished(() => void child.kill("SIGKILL"));
	return child;
}

async function kill(child) {
	child.kill("SIGKILL");
	await once(child, "exit");
}

test("of many racing processes exactly one wins each claim, also when its holder has just been killed", async () => {
	const outfile = join(scratchDir(), "racer.cjs");
	buildSync({ stdin: { contents: RACER, resolveDir: PACKAGE_ROOT }, bundle: true, platform: "node", outfile });
	const racers = Array.from({ length: 8 }, () =>
		started(spawn(process.execPath, [outfile], { stdio: ["ignore", "inherit", "inherit", "ipc"] })),
	);
	const dir = scratchDir();
	const paths = Array.from({ length: 20 }, (_, index) => join(dir, `claim-${index}`));

	for (let free = paths; racers.length > 4; ) {
		for (const racer of racers) racer.send(paths);
		const wins = await Promise.all(racers.map(async (racer) => (await once(racer, "message"))[0]));
		const winners = paths.map((_, index) => wins.filter((won) => won[index]).length);
		expect(winners).toEqual(paths.map((path) => (free.includes(path) ? 1 : 0)));

		const holders = paths.map((path) => claim(path, "the test").pid);
		const [victim] = racers.splice(
			racers.findIndex(({ pid }) => pid === holders[0]),
			1,
		);
		await kill(victim);
		free = paths.filter((_, index) => holders[index] === victim.pid);
	}
	expect(readdirSync(dir)).toHaveLength(paths.length);
});

test("a claim lasts while any holder lives, and not for a reused pid or across a reboot", async () => {
	const path = join(scratchDir(), "claim");
	const { pid, started: at } = identify(process.pid);
	const sleeper = started(spawn("sleep", ["600"]));
	mkdirSync(path);
	for (const name of [`${pid}_${at}_an-earlier-boot`, `${pid}_1_x`, ".DS_Store"]) writeFileSync(join(path, name), "");
	addHolder(path, sleeper.pid, "a sleeper");
	expect(claim(path, "me")).toMatchObject({ pid: sleeper.pid, who: "a sleeper" });

	await kill(sleeper);
	expect(claim(path, "me")).toBeUndefined();
	expect(claim(path, "me again")).toMatchObject({ pid, who: "me" });
	release(path);
	expect(claim(path, "me again")).toBeUndefined();
});

test("two names for one session file are one claim, even before the file exists", () => {
	const paths = statePaths(scratchDir());
	symlinkSync(paths.dir, join(paths.dir, "link"));
	const claimOf = (name) => sessionClaimPath(paths, join(paths.dir, name));
	expect(claimOf("link/s.jsonl")).toBe(claimOf("s.jsonl"));
	expect(claimOf("other.jsonl")).not.toBe(claimOf("s.jsonl"));
});
