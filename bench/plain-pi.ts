import { once } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { makeScratchHome, PI_SCRIPT, type ScratchHome } from "../demo/scratch-home.ts";
import { ScriptedModel } from "../demo/scripted-model.ts";
import { launchPi } from "../pi/launcher/launcher.ts";
import { readOutput } from "../pi/output.ts";

export const EXAMPLE_SUBAGENT = join(PI_SCRIPT, "../../../examples/extensions/subagent/index.ts");

export type PlainPi = {
	pid: number;
	/** From the spawn to the first reply. */
	startUpMs: number;
	getState(): Promise<void>;
	/** Resolves when the run has settled. */
	prompt(message: string): Promise<void>;
};
export type PiBench = ScratchHome & { model: ScriptedModel };

/** A scratch home and a scripted model, for measuring Pi without a supervisor. */
export async function withPiBench<T>(measure: (bench: PiBench) => Promise<T>): Promise<T> {
	const model = await ScriptedModel.start();
	const scratch = makeScratchHome(model);
	try {
		return await measure({ ...scratch, model });
	} finally {
		model.close();
		rmSync(scratch.home, { recursive: true, force: true });
	}
}

/** A cold `pi --mode rpc`, to its first reply. */
export const coldPiMs = (scratch: ScratchHome, args: string[] = []): Promise<number> =>
	withPi(scratch, args, async ({ startUpMs }) => startUpMs);

export async function withPi<T>({ project, env }: ScratchHome, args: string[], work: (pi: PlainPi) => Promise<T>) {
	const start = performance.now();
	const child = launchPi({ pi: { path: PI_SCRIPT, version: "" }, args: ["--mode", "rpc", ...args], cwd: project, env });
	const closed = once(child, "close");
	child.stderr.pipe(process.stderr, { end: false });
	const outputs = readOutput(child.stdout);

	async function send(command: object, until: string): Promise<void> {
		child.stdin.write(`${JSON.stringify(command)}\n`);
		while (true) {
			const { done, value } = await outputs.next();
			if (done) throw new Error(`Pi exited before ${until}.`);
			if (value.kind === "record" && value.record.type === until) return;
		}
	}
	const getState = () => send({ type: "get_state" }, "response");
	try {
		await getState();
		const startUpMs = performance.now() - start;
		return await work({
			pid: child.pid ?? 0,
			startUpMs,
			getState,
			prompt: (message) => send({ type: "prompt", message }, "agent_settled"),
		});
	} finally {
		child.stdin.end();
		await Array.fromAsync(outputs);
		await closed;
	}
}
