import { packageFile } from "../pi/package-copy.ts";
import type * as Entry from "./late-entry.ts";

/** Its name ends in .ts so that Pi, and not Node, resolves its imports of Pi's own packages. */
const BUNDLE = "dist/extension-late.ts";

/**
 * Loads the code that Pi needs only once a tool or a command is used.
 *
 * The package may have been upgraded by then, and Pi keeps each module by its path, so new source files would meet
 * old ones. The bundle shares no module with the running Pi. Its path and its exports are all that must stay.
 */
export const late = (): Promise<typeof Entry> => import(packageFile(BUNDLE));
