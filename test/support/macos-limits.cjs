// Preloaded into every Node process of a scratch home, this hides from /proc the environments that macOS hides.
// Its kernel hides those of system programs. Its `ps` stops at the padding that libuv leaves after a changed title.
const fs = require("node:fs");

const { readFileSync } = fs;

function isHidden(pid) {
	const isSystemProgram = /^\/(?:usr\/)?s?bin\/(?!node)/.test(fs.readlinkSync(`/proc/${pid}/exe`));
	return isSystemProgram || readFileSync(`/proc/${pid}/cmdline`, "latin1").includes("\0\0");
}

fs.readFileSync = (path, ...rest) => {
	const pid = /^\/proc\/(\d+)\/environ$/.exec(String(path))?.[1];
	return pid && isHidden(pid) ? "" : readFileSync(path, ...rest);
};
require("node:module").syncBuiltinESMExports();
