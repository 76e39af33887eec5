import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { setRadiusUrls, startTestRadius } from "../support/radius.ts";

const FIXTURES = join(import.meta.dirname, "../fixtures");
const ARCHIVES = readdirSync(FIXTURES).filter((name) => name.startsWith("state-"));

/** The only change to what was stored is that its home has another path. */
function unpack(archive, home) {
	execFileSync("tar", ["-xzf", join(FIXTURES, archive), "--no-same-owner", "-C", home]);
	const oldHome = readFileSync(join(home, "written-at"), "utf8");
	for (const entry of readdirSync(home, { recursive: true, withFileTypes: true }).filter((found) => found.isFile())) {
		const file = join(entry.parentPath, entry.name);
		const bytes = readFileSync(file, "latin1");
		if (bytes.includes(oldHome)) writeFileSync(file, bytes.replaceAll(oldHome, home), "latin1");
	}
}

test.each(ARCHIVES)("%s opens whole: records, sessions, outcomes, workspaces and the fleet", async (archive) => {
	const fleet = await startFleet();
	const { client } = fleet;
	unpack(archive, fleet.home);
	setRadiusUrls(fleet.stateDir, [(await startTestRadius()).url]);

	expect(await client.list({ allMachines: true })).toMatchObject({
		warnings: [expect.stringContaining("box is unreachable")],
		instances: [
			{
				label: "api",
				status: "stopped",
				machine: "laptop",
				budget: 5,
				cost: 0.002,
				lastOutcome: "answered",
				unread: false,
			},
			{ label: "copy", origin: `laptop:${fleet.project}` },
			{ label: "gone", movedTo: "box:gone" },
			{ label: "gone", machine: "box", unreachableSince: expect.any(String) },
		],
	});
	expect((await client.prompt("api", "again", { commandId: "first" })).text).toBe("echo: remember me");

	expect(await client.resume("api")).toMatchObject({ thinking: "high" });
	await client.prompt("api", "a release later");
	const turn = await fleet.model.nextTurn();
	expect([turn.textsOf("user"), turn.toolNames]).toEqual([["remember me", "a release later"], ["bash"]]);

	await client.pull("copy");
	expect(["app.txt", "new.txt"].map((name) => readFileSync(join(fleet.project, name), "utf8"))).toEqual([
		"edited\n",
		"unpulled\n",
	]);
	expect((await fleet.cli("invite")).stdout).toMatch(/^pifleet1\./);
});
