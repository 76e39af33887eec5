import { expect, test } from "vitest";
import { taskOf } from "../../../supervisor/land/messages.ts";

test.each([
	["Fix the upload", "Fix the upload"],
	["Repair before landing: Fix the upload", "Fix the upload"],
	["/api/upload returns 500", "/api/upload returns 500"],
	["/handoff --to nowhere finish", "Add the work of api"],
	["/skill:review", "Add the work of api"],
	[undefined, "Add the work of api"],
])("after the prompt %s, a commit's default subject is %s", (task, subject) => {
	expect(taskOf({ task, label: "api" })).toBe(subject);
});
