import { fileURLToPath } from "node:url";

/** The root of pi-fleet's own package. This module is one folder below it, as source and in every bundle. */
export const PACKAGE_ROOT = fileURLToPath(new URL("..", import.meta.url)).replace(/\/$/, "");

/**
 * Arguments for Node that run one of our long-lived programs, with a young generation that stays small.
 * The instance-agent's is the smallest, because every instance has one.
 */
export const daemonArgs = (
	name: "supervisor" | "instance-agent" | "radius" | "end-command" | "sandbox",
	...args: string[]
): string[] => [
	`--max-semi-space-size=${name === "instance-agent" ? 1 : 2}`,
	`${PACKAGE_ROOT}/bin/run.cjs`,
	name,
	...args,
];
