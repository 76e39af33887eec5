import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { expect, onTestFinished } from "vitest";
import { makeScratchHome } from "../../demo/scratch-home.ts";
import { ScriptedModel } from "../../demo/scripted-model.ts";
import { processTable } from "../../system/process-table.ts";
import { signalProcess, waitForExit } from "../../system/process-tree.ts";

const MARK = "FLEET_TEST_SANDBOX";

/**
 * A scratch home with the scripted model, for one test. Everything started with its `env` carries a mark,
 * and the test fails if a marked process is left when the test and its clean-ups have ended.
 * Sandboxes that stand for several machines can share one `model`.
 */
export async function startSandbox({ model: shared = undefined, script = undefined } = {}) {
	const model = shared ?? (await ScriptedModel.start(script));
	const scratch = makeScratchHome(model);
	const mark = randomUUID();
	const processes = () => processTable.all(MARK).filter(({ value }) => value === mark);

	// Clean-ups run in reverse, so this one is last.
	onTestFinished(async () => {
		await waitForExit(processes(), 10_000);
		const leaked = processes();
		const commands = leaked.map(({ pid }) => `${pid} ${commandOf(pid)}`);
		for (const id of leaked) signalProcess(id, "SIGKILL");
		if (!shared) model.close();
		rmSync(scratch.home, { recursive: true, force: true, maxRetries: 3 });
		expect(commands, "leaked processes").toEqual([]);
	});

	return {
		...scratch,
		env: { ...scratch.env, [MARK]: mark },
		model,
		processes,
		/** Writes a file, relative to the home, and returns its path. */
		write(path, content, options = undefined) {
			const file = resolve(scratch.home, path);
			mkdirSync(dirname(file), { recursive: true });
			writeFileSync(file, content, options);
			return file;
		},
	};
}

function commandOf(pid) {
	try {
		return readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
	} catch {
		return "";
	}
}

/** Starts a job as far from its parent as can still be ended. Where environments are hidden, that is inside its group. */
export const DETACH =
	process.platform === "darwin" || process.env.SCRATCH_NODE_OPTIONS?.includes("macos-limits") ? "nohup" : "setsid";
