import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";

test("an abort is remembered after its source is collected, though nobody listened", () => {
	const script = `
		import { setImmediate } from "node:timers/promises";
		import { anySignal } from "${new URL("../../protocol/condition.ts", import.meta.url)}";
		const owner = new AbortController();
		function abortedUnheard() {
			const source = new AbortController();
			const signal = anySignal([owner.signal, source.signal]);
			source.abort("late");
			return signal;
		}
		const signal = abortedUnheard();
		await setImmediate();
		gc();
		console.log(signal.aborted, signal.reason);`;
	const printed = execFileSync(process.execPath, ["--expose-gc", "--input-type=module"], { input: script, env: {} });
	expect(String(printed)).toBe("true late\n");
});
