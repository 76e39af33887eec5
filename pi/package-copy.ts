// An instance's Pi reads our files for as long as it runs: at each new session, each late import and each subagent.
// The package may be deleted meanwhile, so the instance-agent keeps a self-contained copy of those files.
// The copy is used only then, because Pi compiles an extension again for every new path.
import { existsSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { PACKAGE_ROOT } from "./package-root.ts";

/** Inside an instance, the path of the copy. */
export const PACKAGE_COPY_VARIABLE = "PI_FLEET_PACKAGE_COPY";

/** A path in our package, or in its copy once the package is gone. */
export function packageFile(path: string, copy = process.env[PACKAGE_COPY_VARIABLE]): string {
	const installed = join(PACKAGE_ROOT, path);
	return copy && !existsSync(installed) ? join(copy, path) : installed;
}

/** Pi is given this link beside the copy, and follows it again for each session. */
export const packageLink = (copy: string): string => join(dirname(copy), "current");

/** Points the link at the package, or at the copy once the package is gone. */
export function updatePackageLink(copy: string): void {
	const next = `${packageLink(copy)}.${process.pid}`;
	rmSync(next, { force: true });
	symlinkSync(dirname(dirname(packageFile("dist/guard-extension.js", copy))), next);
	renameSync(next, packageLink(copy));
}
