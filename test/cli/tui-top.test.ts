import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { arrange } from "../../cli/tui/top/arrange.ts";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { hasProgram, openTerminal } from "../support/terminal.ts";

const asking = { questions: [{}] };

test.each([
	{ story: "children follow their parent", given: { a: {}, b: {}, c: { parent: "a" } }, rows: "a,└ c,b" },
	{ story: "a question lifts its family", given: { a: {}, b: {}, c: { parent: "b", ...asking } }, rows: "b,└ c,a" },
	{ story: "stopped and read comes last", given: { a: { status: "stopped" }, b: {} }, rows: "b,a" },
	{ story: "stopped but unread does not", given: { a: { status: "stopped", unread: true }, b: {} }, rows: "a,b" },
	{ story: "an orphan is a root", given: { a: { parent: "gone" } }, rows: "a" },
	{ story: "a loop of parents hides nobody", given: { a: { parent: "b" }, b: { parent: "a" } }, rows: "b,└ a" },
])("$story", ({ given, rows }) => {
	const instances = Object.entries(given).map(([id, more], index) => ({
		id,
		status: "online",
		createdAt: new Date(index).toISOString(),
		...more,
	}));
	expect(arrange(instances).map(({ branch, instance }) => branch + instance.id)).toEqual(rows.split(","));
});

describe.skipIf(!hasProgram("tmux"))("top", () => {
	test("its keys answer, prompt, clone, attach, stop and resume", async () => {
		const fleet = await startFleet();
		const { client } = fleet;
		const terminal = await openTerminal(fleet);
		await terminal.enter("pi-fleet top");
		await terminal.shows("No instances yet");
		await fleet.spawn("builder");
		await fleet.spawnExtended("門番\x1b]0;owned\x07");
		const guard = (await client.list()).instances[1].id;
		await fleet.beginLongBash("builder");
		await client.submit(guard, `run: echo guarded\n${"true\n".repeat(40)}# \x1b[2Jthe last line`);
		await terminal.shows(
			/1 asking.*\n \? 門番\\x1b\]0;.* waiting asks: Run it\?.*\n› {2}builder +working running bash +main/s,
		);

		terminal.press("a");
		await terminal.shows(/asks: Run it\?\necho guarded.*lines 1-14 of 43.*→ Yes/s);
		terminal.press("S-Down", "S-Down", "S-Down");
		await terminal.shows("\\x1b[2Jthe last line");
		terminal.press("Escape");
		await terminal.hides("→ Yes");
		expect(await client.inbox()).toHaveLength(1);
		terminal.press("a", "y");
		await terminal.shows(/\n \* 門番.* idle +answered\*/);
		expect(terminal.describe("#{pane_title}")).not.toContain("owned");

		terminal.press("c");
		await terminal.shows(/› {2}builder.*\n +└ \S+ +idle.*Cloned builder as/s);
		terminal.press("Down", "p");
		await terminal.enter("hold it");
		(await fleet.model.nextTurn("hold it")).fail(400, "no way");
		await terminal.shows(/›! └ .* failed\* · 400/);

		terminal.press("Enter");
		await terminal.shows(/hold it.*no way.*ctrl\+d detach/s);
		terminal.press("C-d");
		await terminal.shows(/› {2}└ .* failed · .*Detached from/s);

		terminal.press("Up", "s");
		await terminal.shows("Stop builder?");
		terminal.press("y");
		await terminal.shows(/builder +stopped/);
		terminal.press("p");
		await terminal.enter("not lost");
		await terminal.shows(/is stopped.*─\nnot lost/s);
		terminal.press("Escape");
		await terminal.hides("not lost");
		terminal.press("r");
		await terminal.shows(/builder +idle/);
		terminal.press("q");
		await terminal.expectRestored();
	});

	test("list fits 80 columns and top fits 60, where its keys show help and the diff, pull and remove", async () => {
		const fleet = await startFleet();
		makeRepository(fleet.project, { "a.txt": "old\n" });
		await fleet.spawn("a-label-that-is-rather-long", { worktree: true });
		await fleet.client.submit(
			"a-label-that-is-rather-long",
			`run: echo new > a.txt; echo ${"広い answer ".repeat(20)}`,
		);
		await fleet.until("a-label-that-is-rather-long", ({ lastAnswer }) => lastAnswer);
		const terminal = await openTerminal(fleet);
		await terminal.enter("pi-fleet list");
		await terminal.shows(/\nLABEL .*NOTE\na-label.* idle +answered\* +1 file \+1 -1, not pulled +ran: .*…\nready\$/);

		terminal.resize(60, 24);
		await terminal.enter("pi-fleet top");
		await terminal.shows(/a-label.*\? help {2}q quit/s);
		terminal.press("?");
		await terminal.shows("x  Remove it");
		terminal.press("Enter", "d");
		await terminal.shows(/1 file \+1 -1.*\n-old\n\+new/s);
		terminal.press("Enter", "u");
		await terminal.shows("Pull a-label");
		terminal.press("y");
		await terminal.shows("Pulled 1 file");
		expect(readFileSync(join(fleet.project, "a.txt"), "utf8")).toBe("new\n");
		terminal.press("x");
		await terminal.shows("Remove a-label");
		terminal.press("y");
		await terminal.shows("No instances yet");
	});

	test("it scrolls, filters and resizes with 1,000 instances, and sits out a supervisor that cannot start", async () => {
		const fleet = await startFleet();
		const records = Array.from({ length: 1000 }, (_, index) => ({
			formatVersion: 1,
			id: `id-${index}`,
			label: index === 998 ? "広い名前🙂".repeat(8) : `job-${index}`,
			status: "stopped",
			reason: "by request",
			cwd: fleet.project,
			model: "scripted/main",
			cost: 0.25,
			createdAt: new Date(index).toISOString(),
		}));
		fleet.write(join(fleet.stateDir, "instances.json"), JSON.stringify(records));
		const terminal = await openTerminal(fleet);
		await terminal.enter("pi-fleet top");
		await terminal.shows(/1000 instances · \$250\.00 +1\/1000\n.*\n› {2}job-0 /);
		terminal.press("PageDown");
		await terminal.shows("›  job-18 ");
		terminal.press("End");
		await terminal.shows(/広い名前.*… +stopped by request +main +\$0\.25 \d+d\n› {2}job-999 /);

		terminal.resize(48, 10);
		await terminal.shows(/INSTANCE +STATE +NOW +CTX +COST\n(.*\n){3}› {2}job-999 .*\$0\.25\n─{48}\n/);
		terminal.resize(120, 30);
		await terminal.shows(/MODEL +CTX +COST +AGE\n(.*\n){23}› {2}job-999 .*\n─{120}\n/);
		terminal.press("/");
		await terminal.enter("job-77");
		await terminal.shows(/\/job-77 · 1\/11\n/);

		const inTheWay = join(fleet.stateDir, "sessions");
		rmSync(inTheWay, { recursive: true });
		fleet.write(inTheWay, "a file");
		await fleet.killSupervisor();
		await terminal.shows(/Link lost: .*Could not set up.*job-777/s);
		rmSync(inTheWay);
		await fleet.client.remove("job-777");
		await terminal.shows("999 instances");
		await terminal.hides(/Link lost|job-777/);
	});
});
