// A prompt's id on the command line holds its instance too, so that `wait` needs nothing else.
import type { Instance } from "../protocol/instance.ts";

const PROMPT_ID = /^(.+)@([\da-f]{32}|[\da-f-]{36})$/;

export const promptIdOf = ({ address }: Instance, commandId: string): string => `${address}@${commandId}`;

/** Anything that is not a prompt's id is an instance. */
export function parsePromptId(target: string): { instance: string; commandId?: string } {
	const [, instance = target, commandId] = target.match(PROMPT_ID) ?? [];
	return { instance, commandId };
}
