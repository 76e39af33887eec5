import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Status } from "../../protocol/instance.ts";
import { hasProcess, nextStatus } from "../../state/transitions.ts";
import { forAll } from "../support/properties.ts";

const TRIGGERS = ["start", "ready", "stop", "end", "fail"];
const PROMISED = {
	starting: ["online", "stopping", "stopped", "error"],
	online: ["stopping", "stopped", "error"],
	stopping: ["stopped"],
	stopped: ["starting"],
	error: ["starting", "stopped"],
};

test.each(Status.options)("%s leads to exactly the statuses promised", (status) => {
	const reachable = TRIGGERS.flatMap((trigger) => nextStatus(status, trigger) ?? []);
	expect(new Set(reachable)).toEqual(new Set(PROMISED[status]));
});

test("whatever happens, a status knows whether a process runs, and no second one starts beside it", () =>
	forAll([fc.array(fc.constantFrom(...TRIGGERS), { maxLength: 40, size: "max" })], (triggers) => {
		let status = "stopped";
		let processes = 0;
		for (const trigger of triggers) {
			const next = nextStatus(status, trigger);
			if (next) expect(PROMISED[status]).toContain(next);
			if (trigger === "start" && next) processes++;
			if (trigger === "end" || trigger === "fail") processes = 0;
			status = next ?? status;
			expect(processes).toBe(hasProcess(status) ? 1 : 0);
		}
	}));
