import { randomUUID } from "node:crypto";
import * as z from "zod";
import { FleetError } from "../protocol/errors.ts";
import { endProcesses } from "../system/process-tree.ts";
import { type Environment, tagged } from "./environment.ts";
import { launchPi } from "./launcher/launcher.ts";
import type { PiProgram } from "./locate.ts";
import { readOutput } from "./output.ts";

const TIMEOUT_MS = 45_000;

const Listing = z.object({
	command: z.literal("get_available_models"),
	data: z.object({ models: z.array(z.object({ provider: z.string(), id: z.string() })) }),
});

/** The models that Pi has credentials for, as provider/id. Only Pi can say, so this starts one, outside any project. */
export async function usableModels(pi: PiProgram, env: Environment): Promise<string[]> {
	const tag = randomUUID();
	const args = ["--mode", "rpc", "--no-session", "--no-approve", "--no-tools", "--no-mcp"];
	const child = launchPi({ pi, args, cwd: "/", env: tagged(env, tag) });
	const timer = setTimeout(() => child.kill("SIGKILL"), TIMEOUT_MS);
	let stderr = "";
	child.on("error", () => {});
	child.stderr.on("data", (text) => {
		stderr = `${stderr}${text}`.slice(-1000);
	});
	child.stdin.on("error", () => {}).write('{"type":"get_available_models"}\n');
	try {
		for await (const output of readOutput(child.stdout)) {
			const listing = output.kind === "record" && Listing.safeParse(output.record).data;
			if (listing) return listing.data.models.map(({ provider, id }) => `${provider}/${id}`);
		}
		throw new FleetError("start_failed", `Pi ended without listing its models. ${stderr}`.trim());
	} finally {
		clearTimeout(timer);
		child.stdin.end();
		void endProcesses(tag);
	}
}

/** As loosely as Pi's --model matches, which also takes a `:thinking` suffix. */
export function offersModel(usable: readonly string[], wanted: string): boolean {
	const patterns = [wanted, wanted.replace(/:\w+$/, "")].map((pattern) => pattern.toLowerCase());
	return usable.some((model) => patterns.some((pattern) => model.toLowerCase().includes(pattern)));
}
