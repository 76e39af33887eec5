import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { recordChild } from "../../system/process-records.ts";
import { identify, isAlive, processTable, procTable, psTable } from "../../system/process-table.ts";
import { TAGS_VARIABLE, UNOWNED } from "../../system/process-tags.ts";
import { endProcesses, ownedProcesses, signalProcess, waitForExit } from "../../system/process-tree.ts";
import { scratchDir } from "../support/scratch-dir.ts";

/** Runs a shell script that prints a line of pids once they are ready. Resolves with the shell and those processes. */
async function start(script, tags, shell = "/bin/sh") {
	const env = { PATH: process.env.PATH, [TAGS_VARIABLE]: tags };
	const child = spawn(shell, ["-c", script], { env, detached: true });
	const [line] = await once(child.stdout, "data");
	const ids = [child.pid, ...(String(line).match(/\d+/g) ?? []).map(Number)].map(identify);
	onTestFinished(() => {
		for (const id of ids) if (id) signalProcess(id, "SIGKILL");
	});
	return ids;
}

const onLinux = test.runIf(process.platform === "linux");

onLinux("ps, which macOS relies on, tells what /proc tells", async () => {
	const oddName = join(scratchDir(), "a) Z 1 (b");
	symlinkSync("/bin/sh", oddName);
	const tags = `outer,${randomUUID()}`;
	const [{ pid }] = await start("echo; read line", tags, oddName);
	const expected = { pid, parentPid: process.pid, groupId: pid };
	for (const table of [procTable, psTable]) {
		const { started } = table.one(pid);
		expect(table.one(pid)).toMatchObject({ ...expected, started: expect.stringMatching(/^\d+$/) });
		expect(table.all(TAGS_VARIABLE).filter(({ value }) => value === tags)).toEqual([
			{ ...expected, started, value: tags },
		]);
		expect(table.bootId()).toMatch(/\d$/);
		expect(table.one(2 ** 22 + 1)).toBeUndefined();
	}
});

test("a zombie is not alive", async () => {
	const [parent, child] = await start("sleep 600 & echo $!; exec sleep 600");
	const nameOf = ({ pid }) => execFileSync("ps", ["-o", "comm=", "-p", String(pid)], { encoding: "utf8" });
	// Unlike the shell, `sleep` never collects its child.
	await vi.waitFor(() => expect(nameOf(parent)).toContain("sleep"), 10_000);
	signalProcess(child, "SIGKILL");
	expect(await waitForExit([child], 10_000)).toBe(true);
	expect(process.kill(child.pid, 0)).toBe(true);
	expect(psTable.one(child.pid)).toBeUndefined();
});

test("a process that has run out of descriptors does not take the living for dead", () => {
	const script = `import { openSync } from "node:fs";
		import { identify, isAlive, processTable, psTable } from ${JSON.stringify(import.meta.resolve("../../system/process-table.ts"))};
		const { stdout } = process;
		const self = identify(process.pid);
		try { while (true) openSync("/dev/null"); } catch {}
		for (const table of [processTable, psTable]) {
			try { stdout.write(table.one(process.pid) ? "alive " : "dead "); } catch (error) { stdout.write(error.code + " "); }
		}
		stdout.write(String(isAlive(self)));`;
	const args = ["-c", 'ulimit -n 64; exec "$@"', "sh", process.execPath, "--input-type=module", "-e", script];
	expect(execFileSync("/bin/sh", args, { encoding: "utf8" })).toBe("EMFILE EMFILE true");
});

test("a pid that now names another process is not signalled", async () => {
	const [id] = await start("echo; read line");
	signalProcess({ ...id, started: "1" }, "SIGKILL");
	expect(await waitForExit([id], 100)).toBe(false);
});

test.each([...new Set([processTable, psTable])].map((table) => ({ table, by: table === psTable ? "ps" : "/proc" })))(
	"by $by, ending a tag ends its orphans, the stubborn and the untagged below it, and nobody else",
	async ({ table }) => {
		if (table !== processTable) {
			const original = { ...processTable };
			Object.assign(processTable, table);
			onTestFinished(() => void Object.assign(processTable, original));
		}
		const tag = randomUUID();
		const sleeper = "sh -c 'echo $$; exec sleep 600 >&-'";
		const family = await start(`trap '' TERM; env -i ${sleeper} & wait`, `outer,${tag}`);
		const [, orphan] = await start(`${sleeper} &`, tag);
		const [starter, daemon] = await start(`${TAGS_VARIABLE}=${UNOWNED} ${sleeper} & wait`, tag);
		const [stranger] = await start("echo; read line", `${tag}-other`);

		const doomed = [...family, orphan, starter];
		expect(ownedProcesses(tag).map(({ pid }) => pid)).toEqual(expect.arrayContaining(doomed.map(({ pid }) => pid)));
		await endProcesses(tag, 50);
		expect(doomed.filter(isAlive)).toEqual([]);
		expect([daemon, stranger].map(isAlive)).toEqual([true, true]);
	},
);

test("a recorded child is ended with what it leaves in its group, although none of them has a tag to show", async () => {
	const tag = randomUUID();
	const child = spawn("/bin/sh", ["-c", "sleep 600 >&- & echo $!"], {
		env: { PATH: process.env.PATH },
		detached: true,
	});
	recordChild(child, { [TAGS_VARIABLE]: tag });
	const [[printed]] = await Promise.all([once(child.stdout, "data"), once(child, "exit")]);
	const orphan = identify(Number(printed));
	onTestFinished(() => signalProcess(orphan, "SIGKILL"));

	const script = `import { endProcesses } from ${JSON.stringify(import.meta.resolve("../../system/process-tree.ts"))};
		await endProcesses("${tag}");`;
	execFileSync(process.execPath, ["--input-type=module", "-e", script]);

	expect(isAlive(orphan)).toBe(false);
});
