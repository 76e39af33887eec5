import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { deleteExpired, discardWorkspace, runSetup } from "../../workspace/index.ts";
import { withLock } from "../../workspace/store/store.ts";
import { describeCheckout, git, readTree, writeFiles } from "../support/git.ts";
import { entriesOf, failure, pull, remove, send, signal, startMachines, startWork } from "./machines.ts";

const script = (body) => [
	"--input-type=module",
	"--eval",
	`import * as library from "${new URL("../../workspace/index.ts", import.meta.url)}";
	const [store, cwd] = process.argv.slice(1);
	const options = { signal: new AbortController().signal };
	${body}`,
];

function age(directory, days) {
	const then = new Date(Date.now() - days * 86_400_000);
	for (const path of readdirSync(directory, { recursive: true })) utimesSync(join(directory, path), then, then);
}

test("several processes copy one checkout through one store at once", async () => {
	const { a, repository } = startMachines();
	const source = repository({ file: "1" });
	writeFiles(source, { file: "2" });
	const args = script(`
		const manifest = await library.snapshot(store, cwd, options);
		const { chunks } = await library.pack(store, manifest.parcel, await library.holdings(store, manifest), options);
		console.log((await library.receive(store, manifest, chunks, options)).root);`);
	const runs = await Promise.all([1, 2, 3].map(() => promisify(execFile)(process.execPath, [...args, a, source])));
	for (const { stdout } of runs) expect(describeCheckout(stdout.trim())).toEqual(describeCheckout(source));
});

test("the clean-up clears what a killed receiver left, and spares a live one's", async () => {
	const { a, repository } = startMachines();
	const args = script(`
		async function* stalled() { console.log("receiving"); await new Promise(() => {}); }
		await library.receive(store, await library.snapshot(store, cwd, options), stalled(), options);`);
	const receiver = spawn(process.execPath, [...args, a, repository({ file: "" })]);
	await once(receiver.stdout, "data");
	await deleteExpired(a, signal);
	const whileAlive = entriesOf(a, "tmp");
	receiver.kill("SIGKILL");
	await once(receiver, "exit");
	await deleteExpired(a, signal);

	expect(whileAlive).toHaveLength(1);
	expect([...entriesOf(a, "tmp"), ...entriesOf(a, "worktrees")]).toEqual([]);
});

test("the clean-up expires and combines objects without harming a workspace", async () => {
	const { a, b, repository } = startMachines();
	const source = repository({ file: "" });
	const sent = [];
	for (let count = 0; count < 17; count++) {
		writeFiles(source, { "sub/file": `${count}` });
		sent.push(await send(a, b, source));
	}
	const [{ workspace, root }] = sent;
	const outbox = join(a, "outboxes", entriesOf(a, "outboxes")[0]);
	age(outbox, 15);
	age(join(b, "caches"), 15);

	await Promise.all([deleteExpired(a, signal), deleteExpired(b, signal)]);

	expect(readTree(join(outbox, "objects"))).toEqual({});
	expect(entriesOf(b, "caches", workspace.cache, "objects/pack").length).toBeLessThan(10);
	writeFiles(root, { file: "edited" });
	expect((await pull(b, a, workspace)).paths).toEqual(["file"]);
	sent.push(await send(a, b, source));

	for (const { workspace } of sent) await discardWorkspace(b, workspace, signal);
	age(join(b, "caches"), 15);
	await deleteExpired(b, signal);
	expect(entriesOf(b, "caches")).toEqual([]);
});

test("the set-up command travels as text, and runs only when asked", async () => {
	const { a, b, c, repository } = startMachines();
	const source = repository({ "sub/file": "" });
	git(source, "config", "pi-fleet.setup", 'echo "$GREETING" > ready');
	const first = await send(a, b, join(source, "sub"));
	const { workspace, root } = await send(b, c, first.workspace.cwd, { continues: first.workspace });
	const options = { env: { PATH: process.env.PATH, GREETING: "hello" }, signal };
	expect(readTree(root).ready).toBeUndefined();

	await runSetup(workspace, options);

	expect(readTree(root).ready).toBe("hello\n");
	const failing = runSetup({ ...workspace, setup: "seq 100000; exit 3" }, options);
	await expect(failing).rejects.toMatchObject({
		code: "setup_failed",
		message: expect.stringMatching(/^.{0,100}code 3.{0,4200}100000$/s),
	});
	const slow = runSetup({ ...workspace, setup: "sleep 600 & wait" }, { ...options, timeoutMs: 50 });
	await expect(slow).rejects.toMatchObject(failure("setup_failed", "did not finish"));
});

test("a lock is waited for while its holder lives, however old it looks, and taken once the holder has died", async () => {
	const { a } = startMachines();
	const args = script(`
		const { withLock } = await import("${new URL("../../workspace/store/store.ts", import.meta.url)}");
		await withLock(store, "key", options.signal, () => new Promise(() => setInterval(() => console.log("held"), 10)));`);
	const holder = spawn(process.execPath, [...args, a]);
	await once(holder.stdout, "data");
	holder.kill("SIGSTOP");
	age(join(a, "locks"), 1);
	const take = (patience) => withLock(a, "key", patience, async () => "taken").catch(({ name }) => name);

	const whileAlive = await take(AbortSignal.timeout(200));
	holder.kill("SIGKILL");

	expect([whileAlive, await take(signal)]).toEqual(["AbortError", "taken"]);
});

test("what pulls and removals saved expires after 30 days", async () => {
	const { a, source, root, workspace, b } = await startWork();
	writeFiles(root, { other: "new\n" });
	await pull(b, a, workspace);
	await remove(b, a, workspace);
	const saved = () => [entriesOf(a, "pulls", entriesOf(a, "pulls")[0]).length, entriesOf(b, "removed").length];
	for (const [days, expected] of [
		[29, 1],
		[31, 0],
	]) {
		age(join(a, "pulls"), days);
		age(join(b, "removed"), days);
		await Promise.all([deleteExpired(a, signal), deleteExpired(b, signal)]);
		expect(saved()).toEqual([expected, expected]);
	}
	expect(readTree(source).other).toBe("new\n");
});
