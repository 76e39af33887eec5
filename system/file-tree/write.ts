// Writes a tree that another machine sent, and which may therefore hold anything.
import { randomUUID } from "node:crypto";
import { chmod, lstat, mkdir, open, stat, symlink, unlink, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { FleetError } from "../../protocol/errors.ts";
import type { Copied, TreeEntry } from "../../protocol/file-tree.ts";
import { renameEntry } from "../sandbox/files.ts";
import { type Path, reach, reachEntry, realpathInside } from "../sandbox/reach.ts";
import { cannot, explained, ifMissing, nameOf, onDisk, rawPath, readable } from "./paths.ts";

const MAX_SKIPPED = 100;

const malformed = () =>
	new FleetError("copy_failed", "The other side sent something that is not one whole file or folder.");

/** As for `cp -r`: in `path` if that is a folder, and otherwise at it. `source` gives only its name. */
export type Destination = { base: string; path: string; source: string };

async function chooseRoot({ base, path, source }: Destination, isFolder: boolean): Promise<string> {
	const named = resolve(base, path);
	try {
		const found = await stat(named).catch(ifMissing);
		if (found?.isDirectory()) return join(await realpathInside(named, "latin1"), rawPath(nameOf(source) ?? ""));
		if (path.endsWith("/") && !isFolder) throw cannot("write", rawPath(`${named}/`), "there is no such folder");
		if (found && !found.isFile()) throw cannot("write", rawPath(named), "it is neither a file nor a folder");
		return found ? await realpathInside(named, "latin1") : rawPath(named);
	} catch (error) {
		throw explained(error, "write", rawPath(named));
	}
}

/** Has `make` write beside `path`, and renames the result into place. A link that is there is replaced, not followed. */
async function replace(path: string, make: (partial: Path) => Promise<void>): Promise<void> {
	const found = await reachEntry(onDisk(path), (entry) => lstat(entry)).catch(ifMissing);
	if (found && !found.isFile() && !found.isSymbolicLink())
		throw cannot("write", path, `${found.isDirectory() ? "a folder" : "a special file"} is in the way`);
	const partial = onDisk(join(dirname(path), `.pi-fleet-${randomUUID()}.part`));
	try {
		await reachEntry(partial, make);
		await renameEntry(partial, onDisk(path));
	} catch (error) {
		await reachEntry(partial, unlink).catch(ifMissing);
		throw error;
	}
}

class TreeWriter {
	readonly #entries: AsyncIterator<TreeEntry>;
	readonly #copied = { files: 0, bytes: 0, skipped: [] as string[] };

	constructor(entries: AsyncIterator<TreeEntry>) {
		this.#entries = entries;
	}

	async writeRoot(destination: Destination): Promise<Copied> {
		if ((await this.#next()).type !== "total") throw malformed();
		const entry = await this.#next();
		// A link at the destination itself would lead the next copy to wherever the sender chose.
		if (entry.type !== "folder" && entry.type !== "file") throw malformed();
		const root = await chooseRoot(destination, entry.type === "folder");
		await this.#write(root, entry);
		if (!(await this.#entries.next()).done) throw malformed();
		return { path: readable(root), ...this.#copied };
	}

	async #next(): Promise<TreeEntry> {
		const { done, value } = await this.#entries.next();
		if (done) throw malformed();
		return value;
	}

	async #write(path: string, entry: TreeEntry & { name: string }): Promise<void> {
		try {
			if (entry.type === "folder") await this.#writeFolder(path, entry.mode);
			else if (entry.type === "file") await replace(path, (partial) => this.#writeFile(partial, entry.mode));
			else if (entry.type === "link") await replace(path, (partial) => symlink(onDisk(entry.target), partial));
			else if (this.#copied.skipped.length < MAX_SKIPPED) this.#copied.skipped.push(readable(path));
			if (entry.type === "file" || entry.type === "link") this.#copied.files++;
		} catch (error) {
			throw explained(error, "write", path);
		}
	}

	/** A folder that is already there keeps its mode. */
	async #writeFolder(path: string, mode: number): Promise<void> {
		const found = await reachEntry(onDisk(path), (entry) => lstat(entry)).catch(ifMissing);
		if (found && !found.isDirectory())
			throw cannot("write", path, `${found.isSymbolicLink() ? "a symbolic link" : "a file"} is in the way of a folder`);
		if (!found) await reachEntry(onDisk(path), (entry) => mkdir(entry, mode | 0o700));
		for (let entry = await this.#next(); entry.type !== "end"; entry = await this.#next()) {
			if (!("name" in entry)) throw malformed();
			await this.#write(join(path, entry.name), entry);
		}
		if (!found) await reach(onDisk(path), (folder) => chmod(folder, mode));
	}

	async #writeFile(path: Path, mode: number): Promise<void> {
		const file = await open(path, "wx", 0o600);
		try {
			await writeFile(file, this.#content());
			await file.chmod(mode);
		} finally {
			await file.close();
		}
	}

	async *#content(): AsyncGenerator<Uint8Array> {
		for (let entry = await this.#next(); entry.type !== "end"; entry = await this.#next()) {
			if (entry.type !== "data") throw malformed();
			this.#copied.bytes += entry.data.length;
			yield entry.data;
		}
	}
}

/**
 * Contract:
 * - It writes only at the destination, and follows no symbolic link below it.
 * - A file appears whole or not at all. After a failure, the files before it stay.
 */
export async function writeTree(entries: AsyncIterable<TreeEntry>, destination: Destination): Promise<Copied> {
	const iterator = entries[Symbol.asyncIterator]();
	try {
		return await new TreeWriter(iterator).writeRoot(destination);
	} finally {
		await iterator.return?.();
	}
}
