import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { parseJson } from "../protocol/lines.ts";
import { tagged } from "../system/process-tags.ts";
import { endPi } from "./end-pi.ts";
import type { Environment } from "./environment.ts";
import { launchPi } from "./launcher/launcher.ts";
import type { PiProgram } from "./locate.ts";
import { readOutput } from "./output.ts";
import { PACKAGE_ROOT } from "./package-root.ts";
import { startFailure } from "./start-failure.ts";
import { agentDirOf } from "./trust.ts";

const TIMEOUT_MS = 45_000;

/** `extension` is a path in our package. It answers with JSON in the status `statusKey`. */
type Question = { extension: string; statusKey: string; args?: string[] };

/** Starts a Pi outside any project, for something about its models that only Pi can say. */
export async function askPi(pi: PiProgram, env: Environment, question: Question): Promise<unknown> {
	const tag = randomUUID();
	const flags = ["--mode", "rpc", "--no-session", "--no-approve", "--no-tools", "--no-mcp"];
	const args = [...flags, "-e", join(PACKAGE_ROOT, question.extension), ...(question.args ?? [])];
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
			if (statusKey === question.statusKey) return parseJson(String(statusText));
			if (type === "extension_error") stderr += error;
			if (type === "response") break;
		}
		throw startFailure(`Pi did not list its models. ${stderr}`.trim());
	} finally {
		clearTimeout(timer);
		child.stdin.end();
		void endPi(tag, agentDirOf(env));
	}
}
