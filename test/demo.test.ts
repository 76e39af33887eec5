import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { demoScript, PROMPTS } from "../demo/script.ts";
import { startSandbox } from "./support/sandbox.ts";

test("the tour of `npm start` runs to its end on the person's own model", { timeout: 180_000 }, async () => {
	// Here the person's own model is one more scripted one.
	const { env, model } = await startSandbox({ script: demoScript });
	const { stdout } = await promisify(execFile)(process.execPath, ["demo/main.ts", "--model", "scripted/small"], {
		env,
	});

	for (const result of [
		'ended with "42 passed"',
		"Parse --shout",
		"still has to be written",
		"Howdy, you!",
		"check passed in round 2",
		"Say goodbye; 1 file +1 -0; check passed",
	])
		expect(stdout).toContain(result);
	expect((await model.nextTurn(PROMPTS.edit)).request.model).toBe("small");
});
