import { appendFile, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { TaskUpdate } from "../../protocol/api/tasks.ts";
import { messageOf } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { SANDBOX_VARIABLE } from "../../system/sandbox/mark.ts";
import { Git } from "../../workspace/git/git.ts";
import { fromRaw } from "../../workspace/git/paths.ts";
import { tooLarge } from "../../workspace/limit.ts";
import { bypassFlags } from "../../workspace/receive/missing-filter.ts";
import { inStore, makePrivateDirectory } from "../../workspace/store/store.ts";
import type { CopyChanges, Patch } from "./report.ts";

const FILES_LISTED = 30;
const NOTES_KEPT = 24;

/** A sandbox's temporary folder goes with its workspace. What is in its store's `removed` is saved by `rm`. */
async function newPatchFile(store: string): Promise<string> {
	const saved = process.env[SANDBOX_VARIABLE] && inStore(store, "removed");
	if (saved) await makePrivateDirectory(saved);
	return join(await mkdtemp(join(saved || tmpdir(), "pi-fleet-patch-")), "changes.patch");
}

/** Gathers what comes back from a copy. It may come from a worker, so it is only stored and measured, never applied. */
export class PatchCollector {
	readonly #limitBytes: number;
	readonly #store: string;
	#notes: string[] = [];
	#root: string | undefined;
	#file: string | undefined;
	#bytes = 0;
	#isComplete = false;
	#hasLeftovers = false;
	#applyFlags = "";

	constructor(limitBytes: number, store: string) {
		this.#store = store;
		this.#limitBytes = limitBytes;
	}

	async take(news: TaskUpdate): Promise<void> {
		if ("copyOf" in news) this.#root = news.copyOf;
		if ("notes" in news) {
			this.#notes = [...new Set([...this.#notes, ...news.notes])].slice(0, NOTES_KEPT);
			this.#hasLeftovers ||= news.hasLeftovers ?? false;
			this.#applyFlags ||= bypassFlags(news.filters?.slice(0, NOTES_KEPT) ?? []);
		}
		if ("complete" in news) this.#isComplete = true;
		if (!("patch" in news)) return;
		this.#isComplete = false;
		this.#bytes += news.patch.length;
		if (this.#bytes > this.#limitBytes) throw tooLarge("The patch", this.#limitBytes);
		this.#file ??= await newPatchFile(this.#store);
		await appendFile(this.#file, news.patch, { mode: 0o600 });
	}

	/** Undefined if no copy was made. Half a patch is not kept, since git might apply it without complaint. */
	async finish(): Promise<CopyChanges | undefined> {
		const [root, file] = [this.#root, this.#file];
		if (root === undefined) return undefined;
		const notes = this.#notes.map((note) => oneLine(note, 800));
		if (!this.#isComplete) {
			if (file) await rm(dirname(file), { recursive: true, force: true });
			return { root, notes, problem: "Nothing that it may have changed came back." };
		}
		try {
			const patch = file ? { ...(await measure(file)), applyFlags: this.#applyFlags || undefined } : undefined;
			return { root, notes, patch, hasLeftovers: this.#hasLeftovers || undefined };
		} catch (error) {
			return { root, notes, problem: `git cannot read its patch, ${file}: ${oneLine(messageOf(error), 400)}` };
		}
	}
}

/** Counts what applying the patch would do, whatever its sender says. */
export async function measure(file: string): Promise<Patch> {
	const patch: Patch = { file, files: [], fileCount: 0, insertions: 0, deletions: 0 };
	// Inside a repository, git would leave out whatever is not below the working directory.
	const git = new Git("/", new AbortController().signal);
	await git.eachRecord(["apply", "--numstat", "-z", "--whitespace=nowarn", file], {}, (record) => {
		const [added, removed, ...path] = record.split("\t");
		const counts = added === "-" ? "binary" : `+${added} -${removed}`;
		if (patch.fileCount++ < FILES_LISTED) patch.files.push(`${oneLine(fromRaw(path.join("\t")), 200)} | ${counts}`);
		patch.insertions += Number(added) || 0;
		patch.deletions += Number(removed) || 0;
	});
	return patch;
}
