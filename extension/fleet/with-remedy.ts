import { late } from "../late.ts";
import type { Command } from "./invocation.ts";

/** A Pi that release 0.1.0 started does not know the bundle's error class, and would show an error without its remedy. */
export const withRemedy =
	(command: Command): Command =>
	(args, invocation) =>
		command(args, invocation).catch(async (error) => {
			throw new Error((await (await late()).failures()).describeFailure(error));
		});
