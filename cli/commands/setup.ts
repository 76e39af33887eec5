import type { Command } from "commander";

export function addSetupCommands(_program: Command): void {}
