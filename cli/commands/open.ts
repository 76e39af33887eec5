import type { Command } from "commander";
import { action, usageError, withConnection } from "../action.ts";

export function addOpenCommand(program: Command): void {
	program
		.command("open")
		.description("hand a local instance's session to the real pi in this terminal, and take it back on exit")
		.argument("<instance>")
		.action(
			action(async ({ args: [address = ""] }) => {
				if (!process.stdin.isTTY || !process.stdout.isTTY)
					throw usageError("open needs a terminal.", "Use `pi-fleet prompt` in scripts.");
				const { openInTerminal } = await import("../open.ts");
				return withConnection((connection) => openInTerminal(connection, address));
			}),
		);
}
