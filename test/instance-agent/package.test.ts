import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { PI_SCRIPT } from "../../demo/scratch-home.ts";
import { CURRENT, commandIn, install } from "../released/builds.ts";
import { startFleet } from "../support/fleet.ts";
import { delegatingScript } from "../support/pi-parent.ts";

/** An instance whose supervisor and agent came from a package folder that has since been deleted. */
async function startFromDeletedPackage(...flags) {
	const fleet = await startFleet({ script: delegatingScript });
	const folder = join(fleet.home, "old-install");
	install(CURRENT, folder);
	const options = { cwd: fleet.project, env: { ...fleet.env, PI_FLEET_PI: PI_SCRIPT } };
	await promisify(execFile)(process.execPath, [commandIn(folder), "spawn", "--label", "api", ...flags], options);
	rmSync(folder, { recursive: true });
	return fleet;
}

test("an instance outlives its package: it delegates, and a new session is guarded and recorded", async () => {
	const fleet = await startFromDeletedPackage("--budget", "0.013");
	const { client } = fleet;
	const delegate = async (task) =>
		(await client.prompt("api", `call subagent {"agent":"general","task":"${task}"}`)).text;
	const before = await client.status("api");
	expect(await delegate("one")).toBe("ran: echo: one");

	await client.rpc("api", { type: "new_session" });
	expect(await delegate("two")).toBe("ran: echo: two");
	expect((await client.status("api")).sessionFile).not.toBe(before.sessionFile);
	expect(await client.prompt("api", "run: true")).toMatchObject({
		kind: "aborted",
		error: expect.stringContaining("budget"),
	});
	expect(await client.status("api")).toMatchObject({ cost: 0.014, pid: before.pid });
}, 180_000);

test("an instance that has lost the copy too ends instead of running unguarded", async () => {
	const { client, stateDir, start } = await startFromDeletedPackage();
	expect((await start(["spawn"], { env: { PI_FLEET_PI: PI_SCRIPT } }).done).stderr).toContain("pi-fleet shutdown");
	rmSync(join(stateDir, "packages"), { recursive: true });
	await client.rpc("api", { type: "new_session" });
	expect(await client.prompt("api", "hold")).toMatchObject({ kind: "failed", error: expect.stringContaining("guard") });
});
