import * as z from "zod";
import { askPi } from "./ask-pi.ts";
import type { Environment } from "./environment.ts";
import type { PiProgram } from "./locate.ts";

const UsableModels = z.object({
	/** As provider/id, with Pi's default model first. */
	models: z.array(z.string()),
	/** Those whose models come from Pi's catalogue, with or without a key. */
	builtInProviders: z.array(z.string()),
});
export type UsableModels = z.infer<typeof UsableModels>;

/** The models that Pi has credentials for. Only Pi can say, so this starts one, outside any project. */
export async function usableModels(pi: PiProgram, env: Environment): Promise<UsableModels> {
	return UsableModels.parse(
		await askPi(pi, env, { extension: "pi/model-listing-extension.ts", statusKey: "pi-fleet:models" }),
	);
}

/**
 * As loosely as Pi's --model matches, which also takes a `:thinking` suffix. A hosted provider has ids that are newer
 * than Pi's catalogue. The list of any other provider is the machine's own, so an id outside it is not there.
 */
export function offersModel({ models, builtInProviders }: UsableModels, wanted: string): boolean {
	const patterns = [wanted, wanted.replace(/:\w+$/, "")].map((pattern) => pattern.toLowerCase());
	const hosted = builtInProviders.find((provider) => wanted.toLowerCase().startsWith(`${provider}/`));
	if (hosted && models.some((model) => model.startsWith(`${hosted}/`))) return true;
	return models.some((model) => patterns.some((pattern) => model.toLowerCase().includes(pattern)));
}
