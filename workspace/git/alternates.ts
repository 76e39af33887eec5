/** The variable that lets git read more object directories. */
export const borrowing = (directories: (string | undefined)[]): NodeJS.ProcessEnv => ({
	GIT_ALTERNATE_OBJECT_DIRECTORIES: directories
		.flatMap((directory) => (directory ? `"${directory.replace(/["\\]/g, "\\$&")}"` : []))
		.join(":"),
});

/** The reverse of `borrowing`. */
export const borrowedBy = ({ GIT_ALTERNATE_OBJECT_DIRECTORIES: list = "" }: NodeJS.ProcessEnv): string[] =>
	[...list.matchAll(/"((?:[^"\\]|\\.)*)"/gs)].map(([, quoted = ""]) => quoted.replace(/\\(.)/gs, "$1"));
