import { expect, test } from "vitest";
import { describeExit } from "../../system/sandbox/bubblewrap.ts";

test("a confined command that was killed is said to have been, and git's own codes stay codes", () => {
	expect([137, 143, 128, 1].map(describeExit)).toEqual(["SIGKILL", "SIGTERM", "code 128", "code 1"]);
});
