import { appendFileSync, closeSync, constants, openSync, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { openSession, sessionFlags } from "../../pi/session/open.ts";
import { SessionTree } from "../../pi/session/tree.ts";
import { appenderAt, noteToModel } from "../../pi/session/write.ts";
import { shellWord } from "../../protocol/text.ts";
import type { StatePaths } from "../../state/paths.ts";
import { isClaimed } from "../../state/session-claim.ts";
import type { ManagedInstance } from "../instance/managed-instance.ts";
import { reach } from "../instance/reach.ts";

function append(sessionFile: string, text: string): void {
	const descriptor = openSync(sessionFile, sessionFlags(sessionFile, constants.O_WRONLY | constants.O_APPEND));
	try {
		appendFileSync(descriptor, text);
	} finally {
		closeSync(descriptor);
	}
}

/** Adds `note` to the conversation, for the model to read with its next prompt. It starts no run, and wakes no Pi. */
export function tellModel(
	instance: ManagedInstance,
	paths: StatePaths,
	note: string,
	signal: AbortSignal,
): Promise<void> {
	// Of Pi's commands, only this one adds to a conversation without asking the model.
	const command = { type: "bash", command: `printf '%s\\n' ${shellWord(note)}` };
	const commandId = crypto.randomUUID();
	return reach(instance, signal, {
		use: async (agent, ageMs) => void (await agent.call("rpc", { command, commandId, ageMs }, signal)),
		async atRest() {
			const { sessionFile, sessionSaved } = instance.record;
			if (!sessionFile || !sessionSaved) return;
			const { size } = statSync(sessionFile);
			const { lastId } = await SessionTree.read(sessionFile);
			const isCutShort = (await text((await openSession(sessionFile)).createReadStream({ start: size - 1 }))) !== "\n";
			if (!instance.atRest || statSync(sessionFile).size !== size) return tellModel(instance, paths, note, signal);
			if (isClaimed(paths, sessionFile)) return;
			append(sessionFile, `${isCutShort ? "\n" : ""}${appenderAt(lastId)(noteToModel(note))}\n`);
		},
	});
}
