import { symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { startSshHost } from "../support/machines.ts";
import { NPM_ENV } from "./installer.ts";

test("`add` installs pi-fleet and Pi on a machine that has only Node, and an instance runs there", async () => {
	const laptop = await startFleet();
	const gpu = await startSshHost(laptop, "gpu", { bare: true, variables: NPM_ENV });
	symlinkSync(join(dirname(process.execPath), "npm"), join(gpu.bin, "npm"));

	expect(await laptop.json("add", "gpu", "--ssh", "gpu", "--install")).toMatchObject({ installed: ["pi-fleet", "Pi"] });
	await laptop.client.spawn({ label: "api", on: "gpu", cwd: gpu.project });
	const { text } = await laptop.client.prompt("gpu:api", "run: command -v pi");
	expect(text).toBe(`ran: ${gpu.home}/.local/share/pi-fleet/bin/pi`);
});
