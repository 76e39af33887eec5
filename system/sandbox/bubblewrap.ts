// The arguments for bubblewrap. Its root starts empty, so whatever is not named here does not exist inside.
import { existsSync } from "node:fs";
import { constants } from "node:os";

export const BUBBLEWRAP = "bwrap";
const READ_ONLY = "--ro-bind-try";

/**
 * Absolute paths, each shown under its own name. One that does not exist is left out. A folder in `hide` starts empty,
 * and `replace` maps a path inside to the file that it shows.
 */
export type Mounts = { read: string[]; write: string[]; hide?: string[]; replace?: Record<string, string> };

/** Sockets live in /run, /var and /tmp. A read-only mount does not stop a connection, so those stay out. */
const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/sys/devices/system/cpu"];
/** Only root could read these, but the user may be root. */
const SYSTEM_SECRET_FILES = ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"];
const SYSTEM_SECRET_FOLDERS = ["/etc/ssh", "/etc/ssl/private"];

/**
 * Starts a command with no network, no capabilities and no sight of other processes. It ends when its parent does.
 * `extra` are more of bubblewrap's options. Follow the result with `--` and the command.
 *
 * Contract: no path may lead through a folder that a sandbox can write, since a link put there would be followed.
 */
export function bubblewrapArgs({ read, write, hide = [], replace = {} }: Mounts, extra: string[] = []): string[] {
	const mounts = [
		...[...new Set([...SYSTEM, ...read])].map((path) => ({ path, args: [READ_ONLY, path, path] })),
		...["/tmp", ...hide].map((path) => ({ path, args: ["--tmpfs", path] })),
		...write.map((path) => ({ path, args: ["--bind-try", path, path] })),
		...Object.entries(replace).map(([path, file]) => ({ path, args: ["--ro-bind", file, path] })),
	];
	// A folder is mounted before those inside it, which it would otherwise cover.
	mounts.sort((a, b) => a.path.length - b.path.length);
	// A path that can be read already may be a link, and bubblewrap cannot mount on that.
	const isShownAlready = ({ path, args }: (typeof mounts)[number]) =>
		args[0] === READ_ONLY && mounts.findLast((outer) => path.startsWith(`${outer.path}/`))?.args[0] === READ_ONLY;
	return [
		...["--unshare-all", "--cap-drop", "ALL", "--die-with-parent"],
		...["--proc", "/proc", "--dev", "/dev"],
		...mounts.flatMap((mount) => (isShownAlready(mount) ? [] : mount.args)),
		...SYSTEM_SECRET_FILES.filter(existsSync).flatMap((path) => ["--ro-bind", "/dev/null", path]),
		...SYSTEM_SECRET_FOLDERS.filter(existsSync).flatMap((path) => ["--tmpfs", path]),
		...extra,
		// Root needs no capability to write the kernel's settings in /proc.
		...["--remount-ro", "/proc", "--remount-ro", "/"],
	];
}

/** bubblewrap exits with 128 plus the number of a signal that ended its command. */
export const describeExit = (code: number | null): string =>
	Object.entries(constants.signals).find(([, number]) => code === 128 + number)?.[0] ?? `code ${code}`;
