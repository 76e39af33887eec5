import * as fc from "fast-check";
import { expect, test } from "vitest";
import { backoffDelayMs } from "../../protocol/backoff.ts";
import { forAll } from "../support/properties.ts";

const policy = { baseDelayMs: 100, maxDelayMs: 1_000 };

test("the wait doubles, and stays spread out at the ceiling", () => {
	expect([1, 2, 3, 4, 5].map((failures) => backoffDelayMs(policy, failures, 0))).toEqual([100, 200, 400, 800, 800]);
	expect(backoffDelayMs(policy, 5, 0.5)).toBe(900);
});

test("after any number of failures the wait has not shrunk, and is within the ceiling", () =>
	forAll([fc.integer({ min: 1, max: 5_000 }), fc.double({ min: 0, max: 1, noNaN: true })], (failures, jitter) => {
		const next = backoffDelayMs(policy, failures + 1, jitter);
		expect(next).toBeGreaterThanOrEqual(backoffDelayMs(policy, failures, jitter));
		expect(next).toBeLessThanOrEqual(policy.maxDelayMs);
	}));
