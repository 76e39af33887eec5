import { expect, test } from "vitest";
import { readSession, startFleet } from "../support/fleet.ts";
import { hasProgram, openTerminal } from "../support/terminal.ts";

test.skipIf(!hasProgram("tmux"))(
	"open lends the session to Pi at the end of the turn, and takes back where Pi ended up",
	async () => {
		const fleet = await startFleet();
		const { client, model } = fleet;
		const { sessionFile } = await fleet.spawn("api");
		const outcome = client.prompt("api", "hold");
		const turn = await model.nextTurn();
		const terminal = await openTerminal(fleet, { columns: 100, rows: 40 });
		await terminal.enter("pi-fleet open api");
		await terminal.shows("Waiting for the turn to end");
		turn.reply("the turn was not cut");
		expect((await outcome).kind).toBe("answered");

		await terminal.shows(/the turn was not cut.*main/s);
		expect(await client.status("api")).toMatchObject({ status: "stopped", reason: "opened in a terminal" });
		const meddling = [
			client.prompt("api", "meanwhile"),
			client.resume("api"),
			client.stop("api"),
			client.remove("api"),
		];
		expect((await Promise.allSettled(meddling)).map(({ reason }) => reason?.code)).toEqual(
			Array(4).fill("open_in_terminal"),
		);
		await terminal.enter("typed by hand");
		await terminal.shows("echo: typed by hand");
		await terminal.enter("/new");
		await terminal.hides("typed by hand");
		await terminal.enter("in a new session");
		await terminal.shows("echo: in a new session");
		terminal.press("C-d");
		await terminal.shows("api is back in the fleet.");

		await client.prompt("api", "and back");
		expect((await model.nextTurn("and back")).textsOf("user")).toEqual(["in a new session", "and back"]);
		expect(await client.status("api")).toMatchObject({ status: "online", cost: 0.008 });
		expect(JSON.stringify(readSession(sessionFile))).toContain("echo: typed by hand");
	},
);
