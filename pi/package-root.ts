import { fileURLToPath } from "node:url";

/** The root of pi-fleet's own package. This module is one folder below it, as source and in every bundle. */
export const PACKAGE_ROOT = fileURLToPath(new URL("..", import.meta.url)).replace(/\/$/, "");
