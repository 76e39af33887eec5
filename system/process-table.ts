import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

/** A pid alone is reused. With its start time, it names one process for good. */
export type ProcessId = { pid: number; started: string };
export type ProcessInfo = ProcessId & { parentPid: number; groupId: number };

/** Reads the living processes; zombies and kernel threads are left out. Throws when it cannot look, as when out of descriptors. */
export type ProcessTable = {
	one(pid: number): ProcessInfo | undefined;
	/** Each with the value that `variable` had when the process started, where we may see it. */
	all(variable: string): (ProcessInfo & { value: string | undefined })[];
	/** Its command line, for showing. Empty once it has gone. */
	commandOf(pid: number): string;
	/** Changes when the host, or the container, restarts. */
	bootId(): string;
};

/** A process can exit, or refuse us, between any two reads. */
function unlessGone(read: () => string): string {
	try {
		return read();
	} catch (error) {
		const { code = "" } = error as { code?: string };
		if (["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(code)) return "";
		throw error;
	}
}

const readProc = (path: string) => unlessGone(() => readFileSync(`/proc/${path}`, "utf8"));
/** PF_KTHREAD in the flags of /proc/PID/stat. */
const KERNEL_THREAD = 0x20_0000;

export const procTable: ProcessTable = {
	one(pid) {
		const stat = readProc(`${pid}/stat`);
		// The command name, in parentheses, may itself hold spaces and parentheses.
		const [state, parentPid, groupId, ...rest] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
		const [flags, started] = [Number(rest[3]), rest[16]];
		if (!started || state === "Z" || state === "X" || flags & KERNEL_THREAD) return undefined;
		return { pid, started, parentPid: Number(parentPid), groupId: Number(groupId) };
	},
	all(variable) {
		const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
		return pids.flatMap((pid) => {
			const info = this.one(pid);
			if (!info) return [];
			const entry = readProc(`${pid}/environ`)
				.split("\0")
				.find((found) => found.startsWith(`${variable}=`));
			return { ...info, value: entry?.slice(variable.length + 1) };
		});
	},
	commandOf: (pid) => readProc(`${pid}/cmdline`).replaceAll("\0", " ").trim(),
	bootId() {
		return `${readProc("sys/kernel/random/boot_id").trim()}.${this.one(1)?.started ?? ""}`;
	},
};

/** Only a line feed ends a row. With the `m` flag, a carriage return in a command would begin another. */
const PS_ROW = /(?<=^|\n) *(\d+) +(\d+) +(\d+) +([^Z ]\S*) +(\w+ \w+ +\d+ [\d:]+ \d+) ?([^\n]*)/g;

type PsResult = { error?: Error; status: number | null; stdout: string; stderr: string };

/** Throws if `ps` failed, since an empty table would say that every process has gone. */
export function readPsRows({ error, status, stdout, stderr }: PsResult): (ProcessInfo & { command: string })[] {
	// Finding none is a silent exit with 1. Apple's ps exits with 0 when the kernel refuses it the table.
	if (error || (!stdout && (status !== 1 || stderr))) throw error ?? new Error(`/bin/ps failed. ${stderr}`.trim());
	return [...stdout.matchAll(PS_ROW)].map(([, pid, parentPid, groupId, , started = "", command = ""]) => ({
		pid: Number(pid),
		parentPid: Number(parentPid),
		groupId: Number(groupId),
		started: String(Date.parse(`${started} UTC`)),
		command,
	}));
}

function ps(selection: string[]) {
	const columns = ["pid", "ppid", "pgid", "stat", "lstart", "command"].flatMap((column) => ["-o", `${column}=`]);
	const options = { encoding: "latin1", env: { LC_ALL: "C", TZ: "UTC" }, maxBuffer: 2 ** 28 } as const;
	return readPsRows(spawnSync("/bin/ps", [...selection, ...columns], options));
}

/**
 * For macOS, which has no /proc. Its `ps` prints the environment after the command line, where it can see it.
 * That takes options without a dash: there `-e` selects every process instead.
 */
export const psTable: ProcessTable = {
	one: (pid) => ps(["-p", String(pid)])[0],
	all: (variable) =>
		ps(["axeww"]).map(({ command, ...info }) => ({
			...info,
			value: command.match(new RegExp(`^.* ${variable}=(\\S*)`))?.[1],
		})),
	commandOf: (pid) => ps(["-p", String(pid)])[0]?.command ?? "",
	bootId() {
		return this.one(1)?.started ?? "";
	},
};

export const processTable = process.platform === "linux" ? procTable : psTable;

/** Returns undefined when no such process is alive. */
export function identify(pid: number): ProcessId | undefined {
	const started = processTable.one(pid)?.started;
	return started === undefined ? undefined : { pid, started };
}

/** True when in doubt, because what is taken for dead loses its claims and is replaced. */
export function isAlive({ pid, started }: ProcessId): boolean {
	try {
		return identify(pid)?.started === started;
	} catch {
		return true;
	}
}
