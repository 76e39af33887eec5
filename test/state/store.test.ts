import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { FORMAT_VERSION } from "../../state/format.ts";
import { statePaths } from "../../state/paths.ts";
import { InstanceRecord } from "../../state/record.ts";
import { loadRecords, RecordStore } from "../../state/store.ts";
import { writeJson } from "../../system/files.ts";
import { startFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch-dir.ts";

const record = (id, more = {}) =>
	InstanceRecord.parse({ id, status: "stopped", cwd: "/", createdAt: id, formatVersion: FORMAT_VERSION, ...more });
const RECORDS = [record("a", { fromALaterRelease: true }), record("b")];

const open = (paths) => new RecordStore(paths, loadRecords(paths), () => {});
const indexOf = (paths) => JSON.parse(readFileSync(paths.index, "utf8"));

function filled() {
	const paths = statePaths(scratchDir());
	const store = open(paths);
	for (const each of RECORDS) store.save(each);
	store.flush();
	return { paths, store };
}

test("records are private, keep unknown fields, and stay removed", () => {
	const { paths, store } = filled();
	expect(loadRecords(paths)).toEqual({ records: RECORDS, damaged: [], indexIsCurrent: true });
	expect([paths.index, paths.instance("a")].map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o700]);
	store.remove("b");
	expect(loadRecords(paths).records).toEqual([RECORDS[0]]);
});

test("a change that instances.json has not caught up with is not lost", () => {
	const { paths, store } = filled();
	store.saveOrThrow(record("b", { status: "starting" }));
	open(paths);
	expect(indexOf(paths)[1].status).toBe("starting");
});

test("a change that had to be recorded reaches instances.json too, so it survives damage to the other copy", async () => {
	const { paths, store } = filled();
	store.saveOrThrow(record("b", { status: "starting" }));
	await setImmediate();
	writeFileSync(join(paths.instance("b"), "record.json"), "");
	expect(loadRecords(paths).records[1].status).toBe("starting");
});

test.each([
	{ name: "instances.json", story: "cut in half", damage: (text) => text.slice(0, text.length / 2) },
	{ name: "instances.json", story: "emptied", damage: () => "" },
	{ name: "instances.json", story: "holding a bad record", damage: (text) => text.replace("stopped", "?") },
	{ name: "instances/a/record.json", story: "zeroed", damage: (text) => "\0".repeat(text.length) },
])("$name $story is rebuilt, kept and named in a warning", ({ name, damage }) => {
	const { paths } = filled();
	const file = join(paths.dir, name);
	const text = damage(readFileSync(file, "utf8"));
	writeFileSync(file, text);
	const [warning] = open(paths).warnings;
	expect(readFileSync(warning.match(/kept as (\S+)\. /)[1], "utf8")).toBe(text);
	expect(loadRecords(paths)).toEqual({ records: RECORDS, damaged: [], indexIsCurrent: true });
});

test("what the disk refuses is kept, warned of, and written when it can be", () => {
	const { paths, store } = filled();
	writeFileSync(paths.instance("c"), "in the way");
	expect(() => store.saveOrThrow(record("c"))).toThrow(expect.objectContaining({ code: "state_unwritable" }));
	store.save(record("c"));
	expect(store.warnings).toEqual([expect.stringContaining("kept in memory")]);
	rmSync(paths.instance("c"));
	store.flush();
	expect([store.warnings, indexOf(paths)]).toEqual([[], [...RECORDS, record("c")]]);
});

function contentsOf(dir) {
	return ["", ...readdirSync(dir, { recursive: true }).sort()].map((name) => {
		const stats = statSync(join(dir, name));
		return [name, stats.mode, stats.mtimeMs, stats.isFile() && readFileSync(join(dir, name), "hex")];
	});
}

const NEWER = { id: "a", formatVersion: FORMAT_VERSION + 1, shape: "unheard of" };

test.each([
	{ name: "instances.json", value: [RECORDS[1], NEWER] },
	{ name: "instances/a/record.json", value: NEWER },
])("a newer format in $name is refused, and the directory is left byte for byte", async ({ name, value }) => {
	const fleet = await startFleet();
	writeJson(join(fleet.stateDir, name), value);
	const before = contentsOf(fleet.stateDir);
	const { code, stderr } = await fleet.cli("list");
	expect(code).toBe(1);
	expect(stderr).toContain(
		`${name} has format ${FORMAT_VERSION + 1}, and this pi-fleet reads up to ${FORMAT_VERSION}.`,
	);
	expect(stderr).toMatch(/upgrade/i);
	expect(contentsOf(fleet.stateDir)).toEqual(before);
});
