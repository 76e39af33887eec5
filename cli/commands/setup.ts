import { Argument, type Command } from "commander";
import { action } from "../action.ts";
import type { ServiceOptions } from "../setup/service.ts";
import { withAddressOptions } from "./web.ts";

export function addSetupCommands(program: Command): void {
	program
		.command("doctor")
		.description("check everything that a fleet needs, and say how to fix what is wrong")
		.action(action(async ({ fleet }) => (await import("../setup/doctor.ts")).doctor(fleet)));

	withAddressOptions(program.command("service").option("--web", "a service for `pi-fleet web`, with the options below"))
		.description("print a service file that starts the supervisor, or the web server, at boot")
		.addArgument(new Argument("[manager]", "the default is this system's").choices(["systemd", "launchd"]))
		.action(
			action<ServiceOptions>(async ({ args: [manager], options, json }) =>
				(await import("../setup/service.ts")).service(manager, options, json),
			),
		);

	program
		.command("completion")
		.description("print a script that completes commands, instances and machines")
		.addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]))
		.action(
			action(async ({ args: [shell = ""] }) => {
				const script = (await import("../setup/completion-scripts.ts")).SCRIPTS[shell];
				return { fields: { script }, text: script };
			}),
		);

	// What those scripts call. People save them in files, so its arguments and its output cannot change.
	program
		.command("__complete", { hidden: true })
		.argument("<line>", "the command line up to the cursor")
		.argument("[word]", "from bash: the end of the line that a completion replaces")
		.action(async (line: string, word: string | undefined) =>
			(await import("../setup/complete.ts")).printCompletions(program, line, word),
		);
}
