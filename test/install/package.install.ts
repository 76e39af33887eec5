import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { PI_SCRIPT } from "../../demo/scratch-home.ts";
import { OLDEST_PI, PI_PACKAGE } from "../../pi/locate.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { startParent } from "../support/pi-parent.ts";
import { release, startInstaller } from "./installer.ts";

const dir = mkdtempSync(join(tmpdir(), "pi-fleet-release-"));
afterAll(() => rmSync(dir, { recursive: true, force: true }));
const { repository, tarball } = release(dir);

const DELEGATION = { agent: "general", task: "run: echo from-a-child" };

/** An instance runs a tool and delegates, and its clone remembers that after the supervisor has been replaced. */
async function expectMainJob(piFleet) {
	await piFleet("spawn", "--label", "first");
	expect(await piFleet("prompt", "first", "run: echo from-bash")).toBe("ran: from-bash");
	expect(await piFleet("prompt", "first", `call subagent ${JSON.stringify(DELEGATION)}`)).toContain(
		"ran: from-a-child",
	);
	await piFleet("shutdown");
	await piFleet("clone", "first", "--label", "second");
	expect(await piFleet("logs", "second")).toContain("ran: from-bash");
	const { instances } = JSON.parse(await piFleet("list", "--json"));
	expect(instances.map(({ status }) => status)).toEqual(["online", "online"]);
}

test("npm install -g of the tarball works with no script run, on the Pi it brings and on the oldest we support", async () => {
	const { home, install, command, run } = await startInstaller();
	const prefix = join(home, "global");
	await install(["npm", "install", "--global", "--prefix", prefix, "--ignore-scripts", tarball]);
	const bin = join(prefix, "bin/pi-fleet");
	await expectMainJob(command(bin));

	await install(["npm", "install", "--global", "--prefix", prefix, `${PI_PACKAGE}@${OLDEST_PI}`]);
	const oldest = join(prefix, "bin/pi");
	expect(await run([oldest, "--version"])).toBe(OLDEST_PI);
	await expectMainJob(command(bin, { PI_FLEET_PI: oldest, PI_FLEET_DIR: join(home, "oldest") }));
});

test("npm install of a git URL gives the command, and an SDK whose types resolve", async () => {
	const { project, install, command, run, write } = await startInstaller();
	write("project/package.json", JSON.stringify({ type: "module" }));
	await install(["npm", "install", `git+file://${repository}`, "@types/node@22"]);
	await expectMainJob(command(join(project, "node_modules/.bin/pi-fleet")));

	write(
		"project/consumer.ts",
		`import { FleetClient, FleetError, type Outcome } from "pi-fleet";
		import { registerAgents } from "pi-fleet/agents";

		const fleet = new FleetClient();
		const outcome: Outcome = await fleet.prompt("second", "hello");
		const missing = await fleet.status("nobody").catch((error) => error instanceof FleetError && error.code);
		console.log(outcome.text, missing, typeof registerAgents);
		fleet.close();

		// @ts-expect-error A type that had fallen back to any would take this.
		outcome.kind = "unheard of";
		// @ts-expect-error
		() => registerAgents({}, "agents");`,
	);
	const tsc = [join(PACKAGE_ROOT, "node_modules/.bin/tsc"), "--noEmit", "--strict", "--skipLibCheck"];
	await run([...tsc, "--module", "nodenext", "--types", "node", "consumer.ts"]);
	expect(await run([process.execPath, "consumer.ts"])).toBe("echo: hello unknown_instance function");
});

test("npm install -g of a git URL works by way of npm pack, and says so without it", async () => {
	const { home, install, command } = await startInstaller();
	const prefix = join(home, "global");
	const [npm, url] = [["npm", "install", "--global", "--prefix", prefix], `git+file://${repository}`];
	await expect(install([...npm, url])).rejects.toThrow('npm install -g "$(npm pack --silent');
	await install([...npm, await install(["npm", "pack", "--silent", url])]);
	await expectMainJob(command(join(prefix, "bin/pi-fleet")));
});

const GIT_URL = "https://git.invalid/tools/pi-fleet";

test.each([
	{ kind: "an npm package", source: `npm:pi-fleet@file:${tarball}`, place: "npm/node_modules/pi-fleet" },
	{ kind: "a git source", source: `git:${GIT_URL}`, place: "git/git.invalid/tools/pi-fleet" },
])("pi install of $kind gives the extension and a built command", async ({ source, place }) => {
	const installer = await startInstaller();
	// Pi takes no file: URL, so git is told where this one really is.
	installer.write(".gitconfig", `[url "file://${repository}"]\ninsteadOf = ${GIT_URL}\n`);
	await installer.install([process.execPath, PI_SCRIPT, "install", source], { GIT_ALLOW_PROTOCOL: "file" });
	const root = join(installer.agentDir, place);
	expect(JSON.parse(readFileSync(join(root, "package.json"), "utf8")).name).toBe("pi-fleet");
	expect(existsSync(join(root, "node_modules/typescript"))).toBe(false);
	expect(readFileSync(join(root, "dist/web/index.html"), "utf8")).toMatch(/src="\/page-\w+\.js"/);

	const parent = startParent(installer, { load: [] });
	expect((await parent.delegate(DELEGATION)).text).toContain("ran: from-a-child");
	expect(parent.notices()).toEqual([]);
	await expectMainJob(installer.command(join(root, "bin/pi-fleet.cjs"), { PI_FLEET_PI: PI_SCRIPT }));
});
