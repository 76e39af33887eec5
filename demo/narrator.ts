import { styleText } from "node:util";
import type { Environment } from "../pi/environment.ts";
import type { ScratchMachine } from "./scratch-machine.ts";

const quoted = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

let lastStep = 0;

export const heading = (text: string): void => console.log(`\n${styleText("bold", `${++lastStep}. ${text}`)}`);

export const echoCommand = (host: string, command: string): void =>
	console.log(`${styleText("cyan", `${host}$`)} ${command}`);

export function echoOutput(text: string): void {
	if (text.trim()) console.log(text.trimEnd().replace(/^/gm, "  "));
}

/** Returns a function that runs `pi-fleet` on `machine`, shows the command and what it printed, and returns its stdout. */
export function shellOn(host: string, machine: ScratchMachine) {
	return async (
		args: string[],
		options: { input?: string; env?: Environment; quiet?: boolean } = {},
	): Promise<string> => {
		echoCommand(host, ["pi-fleet", ...args].map(quoted).join(" "));
		const { stdout, stderr } = await machine.run(args, options);
		echoOutput(stderr);
		if (!options.quiet) echoOutput(stdout);
		return stdout;
	};
}
