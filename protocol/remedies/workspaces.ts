export const WORKSPACE_REMEDIES = {
	git_missing: "Install git and put it on the PATH.",
} as const;
