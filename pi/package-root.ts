import { fileURLToPath } from "node:url";

/** The root of pi-fleet's own package. This module is one folder below it, as source and in every bundle. */
export const PACKAGE_ROOT = fileURLToPath(new URL("..", import.meta.url)).replace(/\/$/, "");

/** Arguments for Node that run one of our long-lived programs. By default V8 lets garbage grow to four times the heap. */
export const daemonArgs = (name: "supervisor" | "instance-agent" | "radius", ...args: string[]): string[] => [
	"--max-semi-space-size=2",
	"--heap-growing-percent=30",
	// undici parses HTTP in WebAssembly, which V8 would optimise after a few heartbeats at a lasting cost of 15 MB.
	...(name === "supervisor" ? ["--no-wasm-dynamic-tiering", "--no-wasm-tier-up"] : []),
	`${PACKAGE_ROOT}/bin/run.cjs`,
	name,
	...args,
];
