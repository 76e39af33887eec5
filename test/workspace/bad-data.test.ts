import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Manifest } from "../../protocol/workspace.ts";
import { applyChanges, collectChanges, holdings, pack, receive } from "../../workspace/index.ts";
import { git, gitWithInput, readTree, sourceText } from "../support/git.ts";
import { bytesOf, entriesOf, failure, prepare, send, signal, startMachines, streamOf } from "./machines.ts";

test("a transfer that is cut off, damaged, incomplete or too large leaves nothing behind", async () => {
	const { a, b, repository } = startMachines();
	const { manifest, bytes } = await prepare(a, b, repository({ file: sourceText("file"), zeros: Buffer.alloc(1e5) }));
	const attempt = (chunks, options = {}) => expect(receive(b, manifest, chunks, { signal, ...options })).rejects;
	const half = bytes.subarray(0, bytes.length / 2);
	const damaged = Buffer.from(bytes);
	damaged[half.length] ^= 1;
	const incomplete = await pack(a, manifest.parcel, [manifest.repository.head], { signal });
	const abort = new AbortController();
	async function* halfThen(next) {
		yield half;
		await next();
	}

	await attempt(streamOf()).toMatchObject(failure("bad_transfer"));
	await attempt(streamOf(half)).toMatchObject(failure("bad_transfer"));
	await attempt(streamOf(damaged)).toMatchObject(failure("bad_transfer"));
	await attempt(incomplete.chunks).toMatchObject(failure("bad_transfer"));
	await attempt(halfThen(() => Promise.reject(new Error("link lost")))).toThrow("link lost");
	const stalled = halfThen(() => new Promise(() => abort.abort(new Error("gave up"))));
	await attempt(stalled, { signal: abort.signal }).toThrow("gave up");
	await attempt(streamOf(bytes), { limitBytes: 100 }).toMatchObject(failure("workspace_too_large", "history"));
	await attempt(streamOf(bytes), { limitBytes: 5e4 }).toMatchObject(failure("workspace_too_large", "The files went"));

	expect(entriesOf(b, "worktrees")).toEqual([]);
	expect(await holdings(b, manifest)).toEqual([]);
});

test("a reader that stops early ends the sender's git", async () => {
	const { a, b, repository } = startMachines();
	const { manifest } = await prepare(a, b, repository({ file: crypto.getRandomValues(new Uint8Array(65_000)) }));
	const { chunks } = await pack(a, manifest.parcel, [], { signal });
	for await (const _ of chunks) {
		expect(entriesOf(a, "tmp")).toHaveLength(1);
		break;
	}
	expect(entriesOf(a, "tmp")).toEqual([]);
});

/** Trees that git's own commands refuse to build. */
function treeBuilder(root) {
	const object = (type, body) => gitWithInput(root, body, "hash-object", "-w", "--literally", "--stdin", "-t", type);
	const entry = ([mode, name, id]) => [Buffer.from(`${mode} ${name}\0`), Buffer.from(id, "hex")];
	const tree = (...entries) => object("tree", Buffer.concat(entries.flatMap(entry)));
	return { tree, blob: (text) => object("blob", text) };
}

test("unsafe paths are refused, in a transfer and in a pull", async () => {
	const { home, a, b, repository } = startMachines();
	const source = repository({ file: "" });
	const { manifest, workspace } = await send(a, b, source);
	const changes = await collectChanges(b, workspace, { signal });
	const forge = repository(undefined, "forge");
	gitWithInput(forge, await bytesOf((await pack(a, manifest.parcel, [], { signal })).chunks), "index-pack", "--stdin");
	mkdirSync(join(home, "outside"));
	const { tree, blob } = treeBuilder(forge);
	const inner = tree(["100644", "planted", blob("x")]);
	const trees = [
		...["..", ".git", ".GIT", ".g\u200cit"].map((name) => tree(["40000", name, inner])),
		tree(["100644", join(home, "outside/planted"), blob("x")]),
		tree(["120000", "link", blob(join(home, "outside"))], ["40000", "link", inner]),
	];

	for (const forged of trees) {
		const files = git(forge, "commit-tree", "-m", "Forged", "-p", manifest.base, forged);
		const bytes = execFileSync("git", ["pack-objects", "-q", "--revs", "--stdout"], {
			cwd: forge,
			input: `${files}\n`,
		});
		const refusal = failure("bad_transfer", "unsafe path");
		await expect(receive(b, { ...manifest, files }, streamOf(bytes), { signal })).rejects.toMatchObject(refusal);
		await expect(applyChanges(a, { ...changes, files }, streamOf(bytes), { signal })).rejects.toMatchObject(refusal);
	}
	expect(Object.keys(readTree(home)).filter((path) => path.endsWith("planted"))).toEqual([]);
});

test("a manifest cannot name a program, a setting or a place of its own", async () => {
	const { home, a, b, repository } = startMachines();
	const source = repository({ file: "" });
	mkdirSync(join(home, "outside"));
	symlinkSync(join(home, "outside"), join(source, "link"));
	const { manifest, bytes } = await prepare(a, b, source);
	const withState = (state) => ({ ...manifest, repository: { ...manifest.repository, ...state } });
	const urls = ["ext::true", "helper://x", "-oOption=x:y", "ssh://-oOption=x/y", "/x\n[core]"];
	const refused = [
		{ ...manifest, subdirectory: "../x" },
		{ ...manifest, subdirectory: ".git/hooks" },
		{ ...manifest, project: "../x" },
		{ ...manifest, files: "--all" },
		withState({ branch: "../../config" }),
		withState({ submodules: ["/x"] }),
		withState({ config: { "user.name": "x\n[core]" } }),
		...urls.map((url) => withState({ remotes: [{ name: "origin", url }] })),
	];

	expect(refused.filter((candidate) => Manifest.safeParse(candidate).success)).toEqual([]);
	expect(Manifest.parse(withState({ config: { "core.fsmonitor": "true" } })).repository.config).toEqual({});
	await expect(receive(b, { ...manifest, subdirectory: "link/x" }, streamOf(bytes), { signal })).rejects.toMatchObject(
		failure("bad_transfer", "link"),
	);
	expect([...entriesOf(home, "outside"), ...entriesOf(b, "worktrees")]).toEqual([]);
});

test("a pull goes where the origin says the work began, and takes only work that began there", async () => {
	const { a, b, repository } = startMachines();
	const [first, second] = [repository({ file: "1" }, "first"), repository({ file: "2" }, "second")];
	const { workspace } = await send(a, b, first);
	const { origin } = (await send(a, b, second)).workspace;
	const changes = await collectChanges(b, workspace, { signal });
	const bytes = await bytesOf((await pack(b, changes.parcel, [], { signal })).chunks);
	const apply = (claim) => applyChanges(a, { ...changes, origin: claim }, streamOf(bytes), { signal });

	expect(await apply({ ...changes.origin, root: second })).toMatchObject({ root: first });
	await expect(apply(origin)).rejects.toMatchObject(failure("bad_transfer", "did not begin"));
});
