import type { Note } from "../protocol/workspace.ts";
import { nameSome } from "./git/paths.ts";

const NOTES = {
	ignored: "Ignored files stay behind (--include sends one)",
	unmatched: "Nothing untracked matches these paths to include",
	submodule: "Submodules stay behind, with any edits in them (`git submodule update --init` fetches them)",
	nested: "Nested repositories stay behind",
	special: "Sockets, pipes and names that git refuses stay behind",
	lfs: "Git LFS files travel as they are on disk, without their older versions, and show as modified where git-lfs is missing",
	filter: "Filtered files travel as they are on disk, and show as modified where their filter is not set up",
	remote: "Remotes that need a helper program stay behind",
	partial: "History stays behind, because this is a partial clone",
	refs: "Other branches and the stash stay behind",
};

/** A note about `paths` (raw), or none if there are none. */
export const note = (kind: keyof typeof NOTES, paths: string[]): Note[] =>
	paths.length > 0 ? [{ kind, message: `${NOTES[kind]}: ${nameSome(paths)}.` }] : [];
