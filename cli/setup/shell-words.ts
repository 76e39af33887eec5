/** A shell splits at only these three of the characters that `\s` stands for. */
const PIECE = /\\(.?)|'([^']*)('?)|"((?:\\.?|[^"\\])*)("?)|([ \t\n]+)|[^\\'" \t\n]+/gs;

/** Splits an unfinished command line as a shell would, without expanding anything. `quote` is the one left open. */
export function splitWords(line: string): { words: string[]; quote: string } {
	const words = [""];
	let quote = "";
	for (const [piece, escaped, single, singleEnd, double, doubleEnd, space] of line
		.replace(/^[ \t\n]+/, "")
		.matchAll(PIECE)) {
		if (space) words.push("");
		else words[words.length - 1] += escaped ?? single ?? double?.replace(/\\([$`"\\])/g, "$1") ?? piece;
		quote = singleEnd === "" ? "'" : doubleEnd === "" ? '"' : "";
	}
	return { words, quote };
}

/** Text to insert after the open `quote`, if there is one, such that the shell reads it as itself. */
export function quoteWithin(quote: string, text: string): string {
	if (quote === "'") return text.replaceAll("'", "'\\''");
	if (quote === '"') return text.replace(/[$`"\\]/g, "\\$&").replaceAll("!", '"\\!"');
	return text.replace(/[^\w./:,@%+=\u0080-\uffff-]/g, "\\$&");
}
