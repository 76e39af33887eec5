/**
 * Puts `--` before the command of an `exec` that has none. Otherwise its words would be read as pi-fleet's, and
 * `exec api node --version` would print pi-fleet's version. Neither the program nor `exec` has an option with a value.
 */
export function separateExecCommand(args: string[]): string[] {
	const [name, , command] = args.flatMap((word, at) => (word.startsWith("-") ? [] : at));
	if (name === undefined || args[name] !== "exec" || command === undefined) return args;
	return args.slice(0, command).includes("--") ? args : args.toSpliced(command, 0, "--");
}
