/** The kinds of warning, worst first. */
const CODES = [
	"not_loaded",
	"unsupported_limit",
	"duplicate",
	"tool_missing",
	"ignored",
	"unlisted_model",
	"unknown_field",
	"not_an_agent",
] as const;

/** Code decides by `code`, and `problem` is for people. */
export type Warning = { file: string; problem: string; code: (typeof CODES)[number] };
export type Warn = (problem: string, code: Warning["code"]) => void;

export const worstFirst = (warnings: readonly Warning[]): Warning[] =>
	warnings.toSorted((a, b) => CODES.indexOf(a.code) - CODES.indexOf(b.code));
