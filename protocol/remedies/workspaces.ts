export const WORKSPACE_REMEDIES = {
	copy_failed: "Remove the cause and copy again. Each file that was copied so far is whole.",
	no_terminal: "Install `script` on that machine. It is part of util-linux. `pi-fleet exec` works without it.",
	port_closed: "Start the server there, and have it listen on localhost.",
	port_unavailable: "Choose another local port, or leave it out to get a free one.",
	git_missing: "Install git and put it on the PATH.",
	git_too_old: "Upgrade git on that machine.",
	git_failed: "Fix what git reports and try again.",
	operation_in_progress: "Finish it or abort it, then try again. `git status` shows how.",
	workspace_too_large:
		"Add large files to .gitignore, raise maxTransferBytes in config.json, or send only the conversation with --no-workspace --cwd.",
	workspace_holds_state: "Run the command in a project's own directory, or add the state directory to .gitignore.",
	workspace_missing: "Its files were moved or deleted. `pi-fleet rm --force` forgets the instance.",
	bad_transfer: "Nothing was changed. Try again; if it fails again, run `git fsck` on the sending machine.",
	name_collision: "Rename one of them, or use a machine whose file system tells upper case from lower.",
	setup_failed:
		"Fix the command with `git config pi-fleet.setup`, or remove it with `git config --unset pi-fleet.setup`.",
	unknown_origin: "Pull into another folder with --into DIR, or save the output of `pi-fleet diff` and apply it.",
	checkout_unwritable: "Nothing was changed. Remove the cause and try again.",
	nothing_to_undo: "A pull can be undone for 30 days. For one that was made with --into, pass the same --into.",
	workspace_in_use: "Pull their work and remove them first, or pass --force.",
	pull_conflict:
		"Nothing was changed. Pull with --branch NAME to get the work as a branch, commit your own edits, and merge it.",
	land_conflict: "Nothing was changed. Land again with --fix to have the instance resolve it.",
	work_discarded: "Its work from before the repair is in `workspaces/removed/` of its machine.",
	sync_conflict: "Nothing was changed. `pi-fleet sync --fix` has the instance resolve it.",
	check_failed: "Nothing was changed. Land again with --fix to have the instance repair it.",
	hook_failed: "Nothing was changed. Land again with --fix to have the instance repair it.",
	message_refused: "Nothing was changed. Land again with -m and a message that the hook accepts.",
	uncommitted_edits:
		"Nothing was changed. Commit your edits to those files and land again, or take the work uncommitted with `pi-fleet pull`.",
	untrusted_work:
		"Nothing was changed. Set up a sandbox here, as `pi-fleet doctor` says, or read the work with `pi-fleet diff` and land again with --trust.",
	instance_busy: "Nothing was changed. Try again after `pi-fleet wait`, or pass --fix, which waits.",
	branch_moved: "Nothing was changed. Try again.",
	submodule_out_of_step:
		"Nothing was changed. In your checkout, commit the submodule as it is, or run `git submodule update --init --recursive`.",
	bad_branch: "Choose another name with --branch.",
	unpulled_work: "Bring it home with `pi-fleet pull`, or pass --force to drop it.",
} as const;
