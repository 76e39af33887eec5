import { randomUUID } from "node:crypto";
import { join } from "node:path";
import * as z from "zod";
import { FleetError } from "../protocol/errors.ts";
import { parseJson } from "../protocol/lines.ts";
import { tagged } from "../system/process-tags.ts";
import { endPi } from "./end-pi.ts";
import type { Environment } from "./environment.ts";
import { launchPi } from "./launcher/launcher.ts";
import type { PiProgram } from "./locate.ts";
import { readOutput } from "./output.ts";
import { PACKAGE_ROOT } from "./package-root.ts";
import { agentDirOf } from "./trust.ts";

const TIMEOUT_MS = 45_000;

const EXTENSION = join(PACKAGE_ROOT, "pi/model-listing-extension.ts");

const UsableModels = z.object({
	/** As provider/id, with Pi's default model first. */
	models: z.array(z.string()),
	/** Those whose models come from Pi's catalogue, with or without a key. */
	builtInProviders: z.array(z.string()),
});
export type UsableModels = z.infer<typeof UsableModels>;

/** The models that Pi has credentials for. Only Pi can say, so this starts one, outside any project. */
export async function usableModels(pi: PiProgram, env: Environment): Promise<UsableModels> {
	const tag = randomUUID();
	const args = ["--mode", "rpc", "--no-session", "--no-approve", "--no-tools", "--no-mcp", "-e", EXTENSION];
	const child = launchPi({ pi, args, cwd: "/", env: tagged(env, tag) });
	const timer = setTimeout(() => child.kill("SIGKILL"), TIMEOUT_MS);
	let stderr = "";
	child.on("error", () => {});
	child.stderr.on("data", (text) => {
		stderr = `${stderr}${text}`.slice(-1000);
	});
	// Pi answers once its extensions have started, so an answer with no listing before it means that ours failed.
	child.stdin.on("error", () => {}).write('{"type":"get_state"}\n');
	try {
		for await (const output of readOutput(child.stdout)) {
			if (output.kind !== "record") continue;
			const { type, statusKey, statusText, error } = output.record;
			if (statusKey === "pi-fleet:models") return UsableModels.parse(parseJson(String(statusText)));
			if (type === "extension_error") stderr += error;
			if (type === "response") break;
		}
		throw new FleetError("start_failed", `Pi did not list its models. ${stderr}`.trim());
	} finally {
		clearTimeout(timer);
		child.stdin.end();
		void endPi(tag, agentDirOf(env));
	}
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
