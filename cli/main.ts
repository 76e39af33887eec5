import { CommanderError } from "commander";
import { FleetError, hasCode } from "../protocol/errors.ts";
import { usageError } from "./action.ts";
import { separateExecCommand } from "./exec-arguments.ts";
import { print } from "./output.ts";
import { buildProgram } from "./program.ts";

// A reader such as `head` may leave early.
process.stdout.on("error", (error) => process.exit(hasCode(error, "EPIPE") ? 0 : 1));

buildProgram()
	.parseAsync(separateExecCommand(process.argv.slice(2)), { from: "user" })
	.catch((error) => {
		if (error instanceof CommanderError && (error.exitCode === 0 || error.code === "commander.help")) {
			process.exitCode = error.exitCode && 2;
			return undefined;
		}
		const failure =
			error instanceof CommanderError ? usageError(error.message.replace(/^error: /, "")) : FleetError.from(error);
		return print("error", { fields: {}, error: failure }, process.argv.includes("--json"));
	});
