// The user's checkouts in a fault run, and what the user does in them with git.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { commitFiles, git, makeRepository, writeFiles } from "../support/git.ts";

/** Each origin has the untracked file "draft.txt", which must travel with every copy and stay at home too. */
export const DRAFT = "draft";
/** While the branch has "NAME.veto", the check refuses a commit that has "NAME". */
export const VETO = ".veto";
export const PULLED_BRANCH = "pulled";
/** Each edit has a file in this folder. */
export const SUBMODULE = "c";
export const CHECKED_SUBJECT = "Land with the check";
/** The check takes a moment, so that faults meet it. A veto fails only the merged result, and never the work alone. */
export const LAND_CHECK = `sleep 0.3; for veto in *${VETO}; do test ! -e "\${veto%${VETO}}" || exit 1; done`;

/** A repository with a staged edit, an unstaged one and an untracked file. */
export function makeOrigin(root: string, { withSubmodule = false } = {}): string {
	makeRepository(root, { "staged.md": "Committed.\n", "edited.md": "Committed.\n", ".gitignore": "copies/\n" });
	if (withSubmodule) {
		git(
			root,
			"submodule",
			"add",
			"--quiet",
			makeRepository(`${root}-library`, { "library.md": "Committed.\n" }),
			SUBMODULE,
		);
		commitFiles(root, {}, "Add the library");
	}
	for (const repository of withSubmodule ? [root, join(root, SUBMODULE)] : [root]) {
		git(repository, "config", "user.name", "User");
		git(repository, "config", "user.email", "user@example.com");
	}
	writeFiles(root, { "staged.md": "Staged.\n", "edited.md": "Edited.\n", [`${DRAFT}.txt`]: `${DRAFT}\n` });
	git(root, "add", "staged.md");
	return root;
}

export const hasSubmodule = (root: string): boolean => existsSync(join(root, ".gitmodules"));

/** Commits one new file, or with null its removal, and leaves the other edits as they are. */
export function commitOnly(root: string, name: string, content: string | null): void {
	writeFiles(root, { [name]: content });
	git(root, "add", "--", name);
	git(root, "commit", "--quiet", "-m", `Change ${name}`, "--", name);
}
