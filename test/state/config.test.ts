import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { configWarnings, readConfig } from "../../state/config.ts";
import { startFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch-dir.ts";

function saved(content) {
	const file = join(scratchDir(), "config.json");
	writeFileSync(file, content);
	return file;
}

test.each([
	[Buffer.from('\ufeff{"maxRunning": 2}', "utf16le"), "is saved as UTF-16"],
	[Buffer.from('{"maxRunning": 2}', "utf16le").swap16(), "is saved as UTF-16"],
	[Buffer.from('{"envCommand": "café"}', "latin1"), "is not saved as UTF-8"],
	['{\n"envCommand": "curl http://x", // mine\n"maxRunning": 2}', "line 2, JSON does not allow comments"],
	['\n{\r\n"maxRunning": 2,\r\n}', "line 3, JSON does not allow a comma after the last item"],
	['{\n"maxRunning": 2\n"warmSpares": 0}', "line 3, a comma is missing"],
	["{'maxRunning': 2}", "line 1, JSON takes only straight double quotes"],
	["{\n“maxRunning”: 2}", "line 2, JSON takes only straight double quotes"],
	["{maxRunning: 2}", "a name must be in double quotes"],
	['{"envCommand": "C:\\keys"}', "a backslash in a string must be doubled"],
	['{"sleepAfterSeconds": 1,800}', "a number cannot hold a comma"],
	['{"sleepAfterSeconds": 30m}', "a value must be a plain number"],
	['{\n"maxRunning": 2\n', "line 2, the settings must be inside one pair of braces"],
])("a config.json that cannot be read says why: %#", (content, message) => {
	expect(() => readConfig(saved(content))).toThrow(message);
});

test("a setting that is given twice is named", () => {
	const file = saved('{"maxRunning": 2, "maxRunning": 3}');
	expect(configWarnings(file)).toEqual([expect.stringContaining('sets "maxRunning" more than once')]);
});

test("the supervisor ignores a setting that it does not know, and the command line and doctor name it", async () => {
	const fleet = await startFleet({ config: { sleepAfterSecs: 5 } });
	expect(await fleet.spawn("a")).toMatchObject({ status: "online" });
	expect(await fleet.cli("list")).toMatchObject({ code: 0, stderr: expect.stringContaining('"sleepAfterSecs"') });
	const { checks } = await fleet.json("doctor");
	expect(checks.find(({ name }) => name === "config")).toMatchObject({
		status: "failed",
		detail: expect.stringContaining('"sleepAfterSecs"'),
	});
});
