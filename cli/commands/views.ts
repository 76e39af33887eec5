import type { Command } from "commander";
import { action } from "../action.ts";

export function addViewCommands(program: Command): void {
	program
		.command("attach")
		.description("join the conversation live; Ctrl+D leaves it running")
		.argument("<instance>")
		.action(
			action(async ({ fleet, args: [instance = ""], json }) => {
				const { requireTerminal, withScreen } = await import("../tui/screen.ts");
				requireTerminal(json, "Use `pi-fleet logs -f` and `pi-fleet prompt` instead.");
				const found = await fleet.status(instance);
				const { attach } = await import("../tui/attach/attach.ts");
				return { fields: {}, text: await withScreen((screen) => attach(screen, found)) };
			}),
		);

	program
		.command("top")
		.description("watch and drive every instance on one screen")
		.action(
			action(async ({ json }) => {
				const { requireTerminal, withScreen } = await import("../tui/screen.ts");
				requireTerminal(json, "Use `pi-fleet list --all-machines` instead.");
				const { top } = await import("../tui/top/top.ts");
				await withScreen(top);
				return undefined;
			}),
		);
}
