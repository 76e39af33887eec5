import { readFileSync } from "node:fs";

function megabytes(file: string, field: string): number {
	return (Number(readFileSync(file, "utf8").match(new RegExp(`^${field}:\\s+(\\d+) kB`, "m"))?.[1]) * 1024) / 1e6;
}

// These read /proc, so the memory figures need Linux.
export const rssMb = (pid: number): number => megabytes(`/proc/${pid}/status`, "VmRSS");
export const peakRssMb = (pid: number): number => megabytes(`/proc/${pid}/status`, "VmHWM");
/** PSS divides each shared page among the processes that share it, so a sum over processes counts the page once. */
export const pssMb = (pid: number): number => megabytes(`/proc/${pid}/smaps_rollup`, "Pss");
