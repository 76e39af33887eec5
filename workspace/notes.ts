import type { Note } from "../protocol/workspace.ts";
import { nameSome } from "./git/paths.ts";

const NOTES = {
	ignored: "Ignored files stay behind (--include sends one)",
	unmatched: "Nothing untracked matches these paths to include",
	submodule: "These submodules stay behind, with any edits in them (`git submodule update --init` fetches them)",
	"submodule-gone": "These submodules are no longer checked out in the copy, which is not counted as its work",
	"submodule-commits": "These submodules have new commits, which you must push before the commit that refers to them",
	"submodule-branches": "The branch refers to a new branch of the same name in each of these submodules",
	nested: "Nested repositories stay behind",
	"subagent-work": "What its isolated subagents left, applied or not, stays behind, where `rm` saves it",
	special: "Sockets, pipes and names that git refuses stay behind",
	lfs: "Git LFS files travel as they are on disk, without their older versions",
	filter: "Filters stay behind, and their files travel as they are on disk",
	"missing-filter":
		"A required git filter is missing on this machine, so a change to one of its files cannot be committed here, and comes home with `pi-fleet pull`",
	remote: "Remotes that need a helper program stay behind",
	partial: "History stays behind, because this is a partial clone",
	refs: "Other branches and the stash stay behind",
	tags: "Tags on other branches stay behind",
	hooks: "Git hooks stay behind, and do not run in the copy",
	settings: "These git settings of the repository stay behind",
	push: "A bare `git push` in the copy also pushes what these global git settings name",
	variables: "These variables still point into the original checkout, so what uses them does not see the copy's files",
	missing: "Work that was pulled earlier is no longer in these files (`pull --again` brings it back)",
	edited: "Work that was pulled earlier has been edited or renamed here, and stays so (`pull --branch` has it whole)",
	tidied:
		"Your uncommitted edits to these files are gone from the copy. That is not counted as its work, so they stay at home",
	"stored-form":
		"The copy has these files only as git stores them, since their filter is missing there, so a pull leaves them alone",
	deleted: "The work deleted these files, and git has no copy of them as they were (`pull --undo` brings them back)",
	"left-out": "The branch lacks the changes to these files, which git ignores (a pull without --branch brings them)",
	mine: "The branch also holds the uncommitted edits that you had when the copy was made (--without-mine leaves them out)",
	"mine-left-out": "Your own uncommitted edits were left out of the branch",
	"not-committed": "git ignores these files, so the changes to them are in your working files and in no commit",
	unstaged: "What was staged of these files conflicted with the new commits, so their changes are now unstaged",
	"lfs-lacking": "The instance's machine lacks the Git LFS content of some committed versions of these files",
};

/** A note about `paths` (raw), or none if there are none. */
export const note = (kind: keyof typeof NOTES, paths: string[]): Note[] =>
	paths.length > 0 ? [{ kind, message: `${NOTES[kind]}: ${nameSome(paths)}.` }] : [];
