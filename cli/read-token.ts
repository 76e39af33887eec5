import { usageError } from "./action.ts";
import { tell } from "./output.ts";

/** From stdin, so that it stays out of the process list and the shell's history. `source` is the command that printed it. */
export async function readToken(source: string, maxLength: number): Promise<string> {
	const { splitLines } = await import("../protocol/lines.ts");
	if (process.stdin.isTTY) tell(`Paste the token from \`${source}\`, and press Enter:`);
	let token = "";
	for await (const { bytes } of splitLines(process.stdin, 2 * maxLength)) {
		token += new TextDecoder().decode(bytes).trim();
		if (token.length > maxLength || (token && process.stdin.isTTY)) break;
	}
	if (!token)
		throw usageError("No token arrived on stdin.", `Run \`${source}\` on the admin machine, and paste what it prints.`);
	return token;
}
