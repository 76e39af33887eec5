// This build as one archive that needs no registry, for installing or upgrading another machine.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import manifest from "../package.json" with { type: "json" };
import { MIB } from "../protocol/limits.ts";
import { PACKAGE_ROOT } from "./package-root.ts";

export const MAX_ARCHIVE_BYTES = 64 * MIB;

/** A digest of what was built. Two builds of one version can differ. */
export const readBuildId = (): string => readFileSync(join(PACKAGE_ROOT, "dist/build-id"), "utf8");

/** The package as npm would install it, with the extension's files replaced by bundles that import no library. */
export async function archivePackage(): Promise<Buffer> {
	const staged = mkdtempSync(join(tmpdir(), "pi-fleet-package-"));
	try {
		const copy = (from: string, to = from) => cpSync(join(PACKAGE_ROOT, from), join(staged, to), { recursive: true });
		for (const path of [...manifest.files, "LICENSE"]) if (existsSync(join(PACKAGE_ROOT, path))) copy(path);
		copy("dist/standalone", ".");
		copy("package.json");
		// Apple's tar would add a file of metadata for each file.
		const options = {
			env: { ...process.env, COPYFILE_DISABLE: "1" },
			encoding: "buffer",
			maxBuffer: MAX_ARCHIVE_BYTES,
		} as const;
		return (await promisify(execFile)("tar", ["-czf", "-", "-C", staged, "."], options)).stdout;
	} finally {
		rmSync(staged, { recursive: true, force: true });
	}
}

/** Shell that replaces the folder `$target` with the archive on stdin, if that is whole and runs. Its `node_modules` stays. */
export const UNPACK_PACKAGE = `set -e
new="$target.new.$$" old="$target.old.$$"
trap 'rm -rf "$new"' EXIT
mkdir -p "$new"
tar -xzof - -C "$new"
chmod 755 "$new" "$new/bin/pi-fleet.cjs"
node "$new/bin/pi-fleet.cjs" --version >/dev/null
[ ! -e "$target" ] || mv "$target" "$old"
mv "$new" "$target"
[ ! -e "$old/node_modules" ] || mv "$old/node_modules" "$target"
rm -rf "$old"`;
