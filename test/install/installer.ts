import { execFile, execFileSync } from "node:child_process";
import { cpSync, existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { delegatingScript } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

const outputOf = (cwd, program, ...args) =>
	execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" }).trim();

/** What npm needs to reach the registry as it does outside the sandbox. */
export const NPM_ENV = {
	...Object.fromEntries(
		Object.entries(process.env).filter(([name]) =>
			/^(npm_config_registry|\w+_proxy|ssl_cert_\w+|node_extra_ca_certs)$/i.test(name),
		),
	),
	npm_config_userconfig: outputOf(PACKAGE_ROOT, "npm", "config", "get", "userconfig"),
	npm_config_cache: outputOf(PACKAGE_ROOT, "npm", "config", "get", "cache"),
	npm_config_prefer_offline: "true",
};

/** Commits the working tree to a new repository in `dir`, and packs it there. */
export function release(dir) {
	const repository = join(dir, "pi-fleet");
	const files = outputOf(PACKAGE_ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
	for (const file of files.split("\0").filter((name) => name && existsSync(join(PACKAGE_ROOT, name)))) {
		cpSync(join(PACKAGE_ROOT, file), join(repository, file));
	}
	const settings = ["user.name=test", "user.email=test@localhost", "commit.gpgsign=false"].flatMap((s) => ["-c", s]);
	for (const args of [["init"], ["add", "."], ["commit", "-m", "Release"]]) {
		outputOf(repository, "git", ...settings, ...args);
	}
	symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(repository, "node_modules"));
	const packed = outputOf(repository, "npm", "pack", "--loglevel=error", "--pack-destination", dir);
	return { repository, tarball: join(dir, packed.split("\n").at(-1)) };
}

/** A sandbox in which `install` may reach the registry, and nothing else may. */
export async function startInstaller() {
	const sandbox = await startSandbox({ script: delegatingScript });
	async function run([program, ...args], env = {}) {
		const options = { cwd: sandbox.project, env: { ...sandbox.env, ...env } };
		const { stdout } = await promisify(execFile)(program, args, options).catch((error) => {
			throw new Error(`${error.message}\n${error.stdout}`);
		});
		return stdout.trim();
	}
	return {
		...sandbox,
		run,
		install: (command, env = {}) => run(command, { ...NPM_ENV, ...env }),
		/** The installed command, whose fleet ends with the test. */
		command(bin, env = {}) {
			const piFleet = (...args) => run([bin, ...args], env);
			onTestFinished(() => piFleet("shutdown", "--stop-instances"));
			return piFleet;
		},
	};
}
