import { expect, test } from "vitest";
import { readPsRows } from "../../system/process-table.ts";

const read = (result) => readPsRows({ status: 0, stdout: "", stderr: "", ...result });

test("the rows of Apple's ps are read, with their padding, and a zombie is left out", () => {
	const rows = [
		"    1     0     1 Ss   Mon Oct  5 07:03:09 2026     /sbin/launchd",
		"  612     1   612 S+   Thu Oct 15 17:00:00 2026     node a.js HOME=/Users/me TAG=mine",
		"  613   612   612 Z+   Thu Oct 15 17:00:01 2026     <defunct>",
	];
	expect(read({ stdout: `${rows.join("\n")}\n` })).toMatchObject([
		{ pid: 1, parentPid: 0, groupId: 1, started: String(Date.UTC(2026, 9, 5, 7, 3, 9)) },
		{
			pid: 612,
			parentPid: 1,
			groupId: 612,
			started: String(Date.UTC(2026, 9, 15, 17)),
			command: expect.stringMatching(/TAG=mine$/),
		},
	]);
	expect(read({ status: 1 })).toEqual([]);
});

test.each([
	["may not be run", { status: null, error: Object.assign(new Error("spawnSync /bin/ps EPERM"), { code: "EPERM" }) }],
	["is refused the table", { stderr: "Failure calling sysctl: Operation not permitted" }],
	["rejects its arguments", { status: 1, stderr: "usage: ps" }],
])("a ps that %s does not make a process look dead", (_story, result) => {
	expect(() => read(result)).toThrow("/bin/ps");
});
