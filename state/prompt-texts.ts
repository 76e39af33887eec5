import { rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { PromptContent } from "../protocol/job.ts";
import { namesIn, readJson, writeJson } from "../system/files.ts";

const SentPrompt = PromptContent.extend({ commandId: z.string(), steer: z.boolean(), sentAtMs: z.number() });
export type SentPrompt = z.infer<typeof SentPrompt>;

/** The prompts of one instance that have not ended, or that failed and can be sent again. Only the supervisor writes them. */
export class PromptTexts {
	readonly #dir: string;

	constructor(instanceDir: string) {
		this.#dir = join(instanceDir, "prompts");
	}

	ids(): string[] {
		return namesIn(this.#dir).flatMap((name) => name.match(/^(.+)\.json$/)?.[1] ?? []);
	}

	read(commandId: string): SentPrompt | undefined {
		return readJson(this.#file(commandId), SentPrompt);
	}

	save(prompt: SentPrompt): void {
		writeJson(this.#file(prompt.commandId), prompt, { durable: false });
	}

	remove(commandId: string): void {
		rmSync(this.#file(commandId), { force: true });
	}

	#file(commandId: string): string {
		return join(this.#dir, `${commandId}.json`);
	}
}
