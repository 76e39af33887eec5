import type { ExtensionAPI, ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { LoadBackground } from "../background/background.ts";

export type SlashInvocation = {
	pi: ExtensionAPI;
	ctx: ExtensionCommandContext;
	/** Aborts on `cancel`, on Pi's RPC `abort`, and when the session that the command started in ends. */
	signal: AbortSignal;
	cancel(): void;
	/** Pi found project resources at the session's start, and loaded them. */
	piDecidedToTrust: boolean;
	/** A Pi that release 0.1.0 started has none. */
	background?: LoadBackground;
};
export type Command = (args: string, invocation: SlashInvocation) => Promise<void>;
