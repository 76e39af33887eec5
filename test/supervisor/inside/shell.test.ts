import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { expect, test } from "vitest";
import { isRunning, startFleet } from "../../support/fleet.ts";
import { startMachines } from "../../support/machines.ts";
import { hasProgram, openTerminal } from "../../support/terminal.ts";

test.runIf(hasProgram("tmux"))("a remote shell is a terminal with a size, job control and an exit code", async () => {
	const { laptop, box } = await startMachines();
	box.write(".bashrc", "PS1='far> '");
	await box.start(["spawn", "--label", "far"], { env: { SHELL: "/bin/bash", FLAVOUR: "spawned" } }).done;
	expect(await laptop.cli("shell", "box:far")).toMatchObject({ code: 2, stderr: expect.stringContaining("terminal") });
	const terminal = await openTerminal(laptop, { columns: 100, rows: 30 });
	const foreground = (name) => `sh -c 'echo ${name}=$$; exec sleep 600'`;
	async function pidOf(name) {
		const pattern = new RegExp(`${name}=(\\d+)`);
		await terminal.shows(pattern);
		return Number(terminal.screen().match(pattern)[1]);
	}

	await terminal.enter("pi-fleet shell box:far; echo code=$?");
	await terminal.shows(/code=\$\?\nfar>\s*$/);
	await terminal.enter("echo $FLAVOUR $SHELL $(basename $PWD) $(stty size)");
	await terminal.shows("spawned /bin/bash project 30 100");

	await terminal.enter(`sh -c 'trap "stty size" WINCH; echo watching=$$; while :; do sleep 0.1; done'`);
	await pidOf("watching");
	terminal.resize(90, 25);
	await terminal.shows("25 90");
	terminal.press("C-c");
	await terminal.shows(/far>\s*$/);

	await terminal.enter(`clear; ${foreground("job")}`);
	const job = await pidOf("job");
	terminal.press("C-z");
	await terminal.shows(/Stopped.*far>\s*$/s);
	await terminal.enter("clear; fg");
	await terminal.shows(/^sh -c/);
	terminal.press("C-c");
	await expect.poll(() => isRunning(job), { timeout: 30_000 }).toBe(false);

	// A full-screen program moves down a line without returning to the margin.
	await terminal.enter("clear; stty -opost; printf 'ab\\ncd\\r\\n'; stty opost; exit 5");
	await terminal.shows(/ab\n {2}cd.*code=5/s);
	await terminal.expectRestored();

	await terminal.enter("clear; pi-fleet shell box:far");
	await terminal.shows(/far>\s*$/);
	await terminal.enter(`printf '\\033[?1049h\\033[?25l'; ${foreground("cut")}`);
	const cut = await pidOf("cut");
	await box.killSupervisor();
	await terminal.shows("The shell is ended");
	await terminal.expectRestored();
	await expect.poll(() => isRunning(cut), { timeout: 30_000 }).toBe(false);
});

test("a shell takes its keys from a stream of text", async () => {
	const fleet = await startFleet();
	await fleet.spawn("w");
	const terminal = { input: Readable.from(["echo é >typed; exit 3\n"]), output: new PassThrough().resume() };
	expect(await fleet.client.shell("w", terminal)).toEqual({ exitCode: 3 });
	expect(readFileSync(join(fleet.project, "typed"), "utf8")).toBe("é\n");
});
