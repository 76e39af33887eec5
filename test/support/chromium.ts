// bench/ and scripts/ import this too, so it has types and does not use vitest.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { type Browser, chromium } from "playwright-core";
import { FLEET_BIN } from "../../demo/scratch-home.ts";

export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };
export const DESKTOP = { viewport: { width: 1280, height: 800 } };

export const launchChromium = (args: string[] = []): Promise<Browser> =>
	chromium.launch({
		executablePath: execFileSync("sh", ["-c", "command -v chromium || { echo 'Install chromium.' >&2; exit 1; }"], {
			encoding: "utf8",
		}).trim(),
		args: [
			...["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"],
			...["--disable-component-update", "--disable-sync", ...args],
		],
	});

/** Runs `pi-fleet web` until `stop`. `url` is its first link. */
export async function startWebServer(env: NodeJS.ProcessEnv, cwd: string, args = ["--listen", "127.0.0.1:0"]) {
	const child = spawn(process.execPath, [FLEET_BIN, "web", "--json", ...args], {
		...{ env, cwd },
		stdio: ["ignore", "pipe", "inherit"],
	});
	const ended = once(child, "exit");
	const [line] = await once(createInterface(child.stdout), "line");
	if (!line.includes('"url"')) throw new Error(`pi-fleet web did not start: ${await ended}`);
	const { url, origin }: { url: string; origin: string } = JSON.parse(line);
	async function stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
		child.kill(signal);
		await ended;
	}
	return { url, origin, pid: child.pid, stop };
}
