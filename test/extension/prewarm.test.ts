import { expect, test } from "vitest";
import { childrenFor } from "../../extension/subagent/prewarm.ts";

const task = { task: "a" };

test.each([
	{ story: "a call that has only begun", call: {}, children: 1 },
	{ story: "a chain", call: { chain: [task, task] }, children: 1 },
	{ story: "the first of several tasks", call: { tasks: [task] }, children: 4 },
	{ story: "six tasks", call: { tasks: Array(6).fill(task) }, children: 6 },
	{ story: "tasks for another machine", call: { machine: "box", tasks: [task] }, children: 0 },
	{ story: "an isolated task", call: { isolate: true }, children: 0 },
	{ story: "one task here and one in a copy", call: { tasks: [{ isolate: true }, task] }, children: 1 },
	{ story: "a model's nonsense", call: { tasks: [null] }, children: 4 },
])("$story has $children processes parked for it", ({ call, children }) => {
	expect(childrenFor(call)).toBe(children);
});
