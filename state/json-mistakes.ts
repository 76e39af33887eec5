// Explains a JSON file that a person typed. The parser's own messages name a byte offset and no cause.

export type Mistake = { line: number; cause: string };

const TOKEN = /"(?:[^"\\\r\n]|\\.)*"?|\/[/*]|[{}[\]:,]|[^ \t\r\n"{}[\]:,/]+|\//g;
const LITERAL = /^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)$/;

const tokensOf = (text: string) => [...text.matchAll(TOKEN)].map(({ 0: token, index }) => ({ token, index }));
const lineAt = (text: string, index: number): number => text.slice(0, index).split(/\r\n?|\n/).length;
const endsValue = (token: string): boolean => !["", "{", "[", ":", ","].includes(token);

function causeInString(token: string): string | undefined {
	const plain = token.replace(/\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/g, "");
	if (plain.includes("\\")) return "a backslash in a string must be doubled";
	if (plain.includes("\t")) return "a tab in a string must be written as \\t";
	return plain.length > 1 && plain.endsWith('"') ? undefined : "a string has no closing quote";
}

function causeAt(token: string, before: string, after: string): string | undefined {
	if (/^(?:\/[/*]|#)/.test(token)) return "JSON does not allow comments";
	if (token === ",") {
		if (["}", "]", ""].includes(after)) return "JSON does not allow a comma after the last item";
		return endsValue(before) ? undefined : "a comma has no value before it";
	}
	if (["}", "]", ":"].includes(token)) return before === ":" ? "a value is missing after the colon" : undefined;
	if (/^['‘’“”„]/.test(token)) return 'JSON takes only straight double quotes (")';
	if (/^\s/.test(token)) return "a space there is not an ordinary one, such as a no-break space";
	if (token.startsWith("=")) return "a name is followed by a colon, not by =";
	if (endsValue(before))
		return after === ":" ? "a comma is missing before this setting" : "a colon or a comma is missing";
	if (token.startsWith('"')) return causeInString(token);
	if (token === "{" || token === "[") return undefined;
	if (after === ":" && before !== ":") return "a name must be in double quotes";
	if (before === "," && LITERAL.test(token) && after !== "]") return "a number cannot hold a comma";
	return LITERAL.test(token) ? undefined : "a value must be a plain number, or text in double quotes";
}

/** The first mistake in text that `JSON.parse` refused. */
export function findMistake(text: string): Mistake {
	const tokens = tokensOf(text);
	for (const [at, { token, index }] of tokens.entries()) {
		const cause = causeAt(token, tokens[at - 1]?.token ?? "", tokens[at + 1]?.token ?? "");
		if (cause) return { line: lineAt(text, index), cause };
	}
	return { line: lineAt(text, text.trimEnd().length), cause: "the settings must be inside one pair of braces" };
}

/** The names that valid JSON sets more than once in its outermost object. `JSON.parse` keeps the last in silence. */
export function repeatedNames(text: string): string[] {
	const tokens = tokensOf(text);
	const names: string[] = [];
	let depth = 0;
	for (const [at, { token }] of tokens.entries()) {
		if (token === "{") depth++;
		else if (token === "}") depth--;
		else if (depth === 1 && tokens[at + 1]?.token === ":") names.push(JSON.parse(token));
	}
	return [...new Set(names.filter((name, at) => names.indexOf(name) < at))];
}
