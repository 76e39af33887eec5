import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { FLEET_BIN } from "../../demo/scratch-home.ts";

function runAsNode(version) {
	const disguise = `data:text/javascript,Object.defineProperty(process.versions, "node", { value: "${version}" })`;
	return spawnSync(process.execPath, ["--import", disguise, FLEET_BIN, "--version"], { encoding: "utf8" });
}

test("on an old Node the command prints one clear line", () => {
	for (const version of ["20.20.2", "22.18.0"]) {
		const stderr = `pi-fleet needs Node 22.19 or newer, as Pi does, and this is Node ${version}.\n`;
		expect(runAsNode(version)).toMatchObject({ status: 1, stdout: "", stderr });
	}
	expect(runAsNode("22.19.0")).toMatchObject({ status: 0, stderr: "" });
});
