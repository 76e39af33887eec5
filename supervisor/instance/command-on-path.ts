import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Environment } from "../../pi/environment.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { shellWord } from "../../protocol/text.ts";
import { makeDir, readText } from "../../system/files.ts";

const SCRIPT = `#!/bin/sh\nexec ${shellWord(process.execPath)} ${shellWord(join(PACKAGE_ROOT, "bin/pi-fleet.cjs"))} "$@"\n`;

/** Puts this release's `pi-fleet` first on the PATH. It names our Node, since the instance's PATH may have an older one. */
export function withCommandOnPath(env: Environment, folder: string): Environment {
	const file = join(folder, "pi-fleet");
	if (readText(file) !== SCRIPT) {
		makeDir(folder);
		writeFileAtomic.sync(file, SCRIPT, { mode: 0o700 });
	}
	const others = (env.PATH ?? "/usr/local/bin:/usr/bin:/bin").split(":").filter((entry) => entry !== folder);
	return { ...env, PATH: [folder, ...others].join(":") };
}
