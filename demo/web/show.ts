import { spawn } from "node:child_process";
import { once } from "node:events";
import { echoCommand, heading } from "../narrator.ts";
import { FLEET_BIN } from "../scratch-home.ts";
import { pair, type TourContext } from "../tour.ts";
import { fillFleet } from "./fleet.ts";
import { makeShop } from "./project.ts";

/** Serves a demonstration fleet until the server is ended. */
export async function showOnTheWeb(context: TourContext): Promise<void> {
	const { laptop, defer } = context;
	makeShop(laptop.scratch);
	await pair(context);
	heading("Start a few agents on both machines. This takes some seconds.");
	await fillFleet(laptop.client, laptop.scratch.project);

	heading("Serve the fleet. Ctrl+C ends it, and removes everything.");
	echoCommand("laptop", "pi-fleet web");
	const options = { cwd: laptop.scratch.project, env: laptop.scratch.env };
	const server = spawn(process.execPath, [FLEET_BIN, "web", "--listen", "127.0.0.1:0"], options);
	const ended = once(server, "exit");
	defer(() => server.kill() && ended);
	server.stdout.pipe(process.stdout);
	server.stderr.pipe(process.stderr);
	await Promise.race([once(server.stdout, "data"), ended]);
	if (process.stdout.isTTY && server.exitCode === null) {
		// The browser gets a link of its own, so the printed one still works.
		const { url } = JSON.parse((await laptop.run(["web", "--json"])).stdout);
		const opener = spawn(process.platform === "darwin" ? "open" : "xdg-open", [url], {
			stdio: "ignore",
			detached: true,
		});
		opener.on("error", () => console.log("No browser could be started, so open the link yourself.")).unref();
	}
	await ended;
}
