import { relative } from "node:path";
import type { FoundRole } from "./catalog.ts";

const NAMES_SUGGESTED = 20;

/** The roles with any word of `query` in their name, description or folder. More words rank higher, then name matches. */
export function searchRoles(roles: readonly FoundRole[], query: string): FoundRole[] {
	const words = query.toLowerCase().match(/[\p{L}\p{N}+#]+/gu) ?? [];
	const hitsIn = (text: string) => words.filter((word) => text.toLowerCase().includes(word)).length;
	return roles
		.map((role) => ({
			role,
			anywhere: hitsIn(`${role.name} ${role.description} ${relative(role.origin.directory, role.file).slice(0, -3)}`),
			inName: hitsIn(role.name),
		}))
		.filter(({ anywhere }) => anywhere > 0)
		.sort((a, b) => b.anywhere - a.anywhere || b.inName - a.inName)
		.map(({ role }) => role);
}

/** The names to offer in place of `wrongName`: all of a few roles, or the nearest of many. */
export function namesLike(roles: readonly FoundRole[], wrongName: string): string {
	const others = roles.length - NAMES_SUGGESTED;
	const ranked = others > 0 ? [...new Set([...searchRoles(roles, wrongName), ...roles])] : roles;
	const names = ranked.slice(0, NAMES_SUGGESTED).map(({ name }) => name);
	return `${names.join(", ") || "none"}${others > 0 ? ` and ${others} more` : ""}`;
}
