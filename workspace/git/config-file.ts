/** With line feeds escaped, no name or value can start a line of its own. */
const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;

/** One setting, as a config file holds it. */
export function configEntry([key, value]: readonly [key: string, value: string]): string {
	const [section = "", ...middle] = key.split(".");
	const name = middle.pop();
	return `[${section}${middle.length > 0 ? ` ${quoted(middle.join("."))}` : ""}]\n\t${name} = ${quoted(value)}\n`;
}
