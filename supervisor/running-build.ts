import manifest from "../package.json" with { type: "json" };
import { readBuildId } from "../pi/package-archive.ts";
import type { Build } from "../protocol/api/membership.ts";

/** Read at the start, since the folder may hold another build later. */
export const RUNNING_BUILD: Build = { version: manifest.version, build: readBuildId() };
