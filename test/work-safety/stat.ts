// Diffstats, as sorted rows such as "a.txt +1 -0" with a last row of totals.
import { git } from "../support/git.ts";
import { changedPaths, type Files } from "./files.ts";

type Counts = { path: string; insertions: number; deletions: number };
type Stat = { files: Counts[]; fileCount: number; insertions: number; deletions: number };

const row = ({ path, insertions, deletions }: Counts) => `${path} +${insertions} -${deletions}`;

export const claimedRows = ({ files, fileCount, ...totals }: Stat): string[] => [
	...files.map(row).sort(),
	row({ path: `${fileCount} files`, ...totals }),
];

function rowsOf(files: Counts[]): string[] {
	const sum = (key: "insertions" | "deletions") => files.reduce((total, file) => total + file[key], 0);
	return claimedRows({ files, fileCount: files.length, insertions: sum("insertions"), deletions: sum("deletions") });
}

/** Lines are unique and nobody reorders them, so the difference of two sets is the shortest diff. */
export function rowsBetween(from: Files, to: Files): string[] {
	const linesAt = (files: Files, path: string) => new Set(files.get(path)?.text.split("\n").filter(Boolean));
	const edited = changedPaths(from, to).filter((path) => from.get(path)?.text !== to.get(path)?.text);
	return rowsOf(
		edited.map((path) => {
			const [old, now] = [linesAt(from, path), linesAt(to, path)];
			return { path, insertions: now.difference(old).size, deletions: old.difference(now).size };
		}),
	);
}

/** What `ref` brings since it parted from `head`. A rename counts as a deletion and an addition. */
export function rowsOfBranch(checkout: string, head: string, ref: string): string[] {
	const rows = git(checkout, "diff", "--numstat", "--no-renames", `${head}...${ref}`, "--").split("\n").filter(Boolean);
	const fields = rows.map((text) => text.split("\t"));
	return rowsOf(fields.map(([added, removed, path]) => ({ path, insertions: +added, deletions: +removed })));
}

/** Nothing if `claimed` equals one of `accepted`. Otherwise how it differs from the first, totals first. */
export function disagreements(claimed: string[], ...accepted: string[][]): string[] {
	if (accepted.some((rows) => rows.join() === claimed.join())) return [];
	const [said, real] = [new Set(claimed.toReversed()), new Set(accepted[0].toReversed())];
	const only = (rows: Set<string>, others: Set<string>) => [...rows].filter((text) => !others.has(text)).slice(0, 2);
	return [...only(said, real).map((text) => `said ${text}`), ...only(real, said).map((text) => `really ${text}`)];
}
