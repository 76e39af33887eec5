import { cpSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { PI_SCRIPT } from "../../demo/scratch-home.ts";
import { locatePi, PI_PACKAGE } from "../../pi/locate.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { startFleet } from "../support/fleet.ts";

/** Sets what the script of Pi's installer sets, under the same names. */
const launcher = (agentDir, edit = "") => `#!/bin/sh
pi_agent_dir=${agentDir}
pi_release_bin=$pi_agent_dir/install/releases/$(cat $pi_agent_dir/install/current-version)/node_modules/.bin/pi
pi_node_bin=$HOME/.local/share/pi-node/current/bin
PATH=$pi_node_bin:$PATH
PI_MANAGED_INSTALL_ROOT=$pi_agent_dir/install
export PI_MANAGED_INSTALL_ROOT
${edit}
exec "$pi_release_bin" "$@"
`;

function link(target, path) {
	mkdirSync(dirname(path), { recursive: true });
	symlinkSync(target, path);
}

/** Makes real Pi the current release, and returns its script. Only the bundle is copied, since its real path matters. */
function installRelease({ agentDir, write }, version) {
	const source = join(PI_SCRIPT, "../../..");
	const modules = join(agentDir, "install/releases", version, "node_modules");
	const copy = join(modules, PI_PACKAGE);
	for (const path of ["package.json", "dist/bundle"]) cpSync(join(source, path), join(copy, path), { recursive: true });
	for (const path of ["node_modules", ...readdirSync(join(source, "dist")).map((name) => `dist/${name}`)])
		if (path !== "dist/bundle") link(join(source, path), join(copy, path));
	link(join(copy, "dist/bundle/cli.js"), join(modules, ".bin/pi"));
	write(".pi/agent/install/current-version", `${version}\n`);
	return join(copy, "dist/bundle/cli.js");
}

test("the installer's launcher gets warm starts with its variables, and doctor says when starts are cold", async () => {
	const fleet = await startFleet({ config: { warmSpares: 1 } });
	const { agentDir, home, write } = fleet;
	const marker = { kind: "pi-managed-install", schemaVersion: 1, layout: "releases-v1" };
	write(".pi/agent/install/managed-install.json", JSON.stringify(marker));
	link(join(PACKAGE_ROOT, "node_modules"), join(agentDir, "install/node_modules"));
	installRelease(fleet, "1.0.0");
	const nodeBin = join(home, ".local/share/pi-node/current/bin");
	link(process.execPath, join(nodeBin, "node"));
	link(write(".pi/agent/bin/pi", launcher(agentDir), { mode: 0o755 }), join(home, "bin/pi"));
	const env = { PATH: `${home}/bin:${fleet.env.PATH}` };
	const json = async (...args) => JSON.parse((await fleet.start(["--json", ...args], { env }).done).stdout);
	const starts = async () => (await json("doctor")).checks.find(({ name }) => name === "starts");
	const variables = async (id) =>
		(await fleet.client.prompt(id, "run: echo $PI_MANAGED_INSTALL_ROOT $PATH $MINE")).text;

	await json("list");
	const spare = () => fleet.processes().flatMap(({ pid }) => (pid === fleet.supervisorPid() ? [] : pid));
	// A spare announces itself to nobody.
	await expect.poll(() => spare().length, { timeout: 30_000 }).toBe(2);
	const parked = spare();
	const { instance: warm } = await json("spawn");
	expect(parked).toContain(warm.pid);
	expect(await variables(warm.id)).toMatch(new RegExp(`^ran: ${agentDir}/install .*${nodeBin}:`));
	expect(await starts()).toMatchObject({ status: "ok", detail: "warm" });

	fleet.configure({ warmSpares: 0 });
	expect(await starts()).toMatchObject({ status: "warning", detail: "Cold: warmSpares is 0." });
	const updated = installRelease(fleet, "2.0.0");
	expect((await locatePi(env)).path).toBe(updated);

	write(".pi/agent/bin/pi", launcher(agentDir, "export MINE=kept"));
	const { instance: cold } = await json("spawn");
	expect(await variables(cold.id)).toBe(`${await variables(warm.id)} kept`);
	expect(await starts()).toMatchObject({ status: "warning", detail: expect.stringMatching(/^Cold: .*wrapper/) });
});
