import { Command } from "commander";
import manifest from "../package.json" with { type: "json" };
import { addGcCommand } from "./commands/gc.ts";
import { addInsideCommands } from "./commands/inside.ts";
import { addLandCommands } from "./commands/land.ts";
import { addLifecycleCommands } from "./commands/lifecycle.ts";
import { addMachineCommands } from "./commands/machines.ts";
import { addMembershipCommands, addSshCommands } from "./commands/membership.ts";
import { addBranchCommands, addSpawnCommand } from "./commands/new-instance.ts";
import { addOpenCommand } from "./commands/open.ts";
import { addQuestionCommands } from "./commands/questions.ts";
import { addReportCommand } from "./commands/report.ts";
import { addSetupCommands } from "./commands/setup.ts";
import { addStreamCommands } from "./commands/streams.ts";
import { addSupervisorCommands } from "./commands/supervisor.ts";
import { addTalkCommands } from "./commands/talk.ts";
import { addTransferCommands } from "./commands/transfer.ts";
import { addTryCommands } from "./commands/try.ts";
import { addViewCommands } from "./commands/views.ts";
import { addWebCommands } from "./commands/web.ts";

const GROUPS = {
	"Instances:": [addSpawnCommand, addLifecycleCommands],
	"Talking:": [addTalkCommands, addStreamCommands],
	"Watching:": [addViewCommands, addOpenCommand, addQuestionCommands, addReportCommand, addWebCommands],
	"Looking inside:": [addInsideCommands],
	"Branching:": [addBranchCommands, addTransferCommands],
	"Finishing:": [addLandCommands, addTryCommands, addGcCommand],
	"Machines:": [addSshCommands, addMachineCommands, addMembershipCommands],
	"Supervisor:": [addSupervisorCommands, addSetupCommands],
};

/** Usage errors are thrown, not printed. */
export function buildProgram(): Command {
	const program = new Command("pi-fleet")
		.description(
			"Run durable Pi coding agents. An <instance> is a label, an id, or the start of an id,\nwith machine: before it for one on another machine.",
		)
		.version(manifest.version)
		.option("--json", "print one JSON object")
		.configureHelp({ showGlobalOptions: true })
		.configureOutput({ outputError: () => {} })
		.exitOverride();
	for (const [heading, adders] of Object.entries(GROUPS)) {
		program.commandsGroup(heading);
		for (const add of adders) add(program);
	}
	return program.helpCommand(true);
}
