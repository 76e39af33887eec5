import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseStringLists } from "../../extension/subagent/arguments.ts";
import { startFleet } from "../support/fleet.ts";
import { agentFile, delegatingScript, startParent } from "../support/pi-parent.ts";

test("200 agents in nested folders are found, listed briefly and searched, and doctor ranks every warning", async () => {
	const fleet = await startFleet({ script: delegatingScript });
	const write = (path, text) => fleet.write(`.pi/agent/agents/collection/${path}`, text);
	for (let n = 0; n < 200; n++) {
		const description = `${n === 137 ? "Tunes Postgres." : ""} ${"Use this expert proactively. ".repeat(10)}`;
		const text = `---\nname: expert-${n}\ndescription: ${description}\ncolor: red\n---\nYou are number ${n}.`;
		write(`plugins/topic-${n % 20}/agents/expert-${n}.md`, text);
	}
	write("README.md", "# Agents");
	write("docs/usage.md", "# Usage");
	write(".github/template.md", agentFile("template"));
	write("plugins/topic-0/commands/deploy.md", agentFile("deploy"));
	write("lint/SKILL.md", agentFile("lint"));
	write("plugins/topic-9/agents/y.md", agentFile("expert-0"));
	write("plugins/topic-9/agents/z.md", "---\nname: z\n---\n");
	symlinkSync("..", join(fleet.agentDir, "agents/collection/loop"));
	const parent = startParent(fleet);

	const all = await parent.call("subagent_list", {});
	expect([all.details.agents.length, all.text.length < 4000]).toEqual([205, true]);
	expect(all.text).toMatch(/expert-199.*z\.md: not loaded.*y\.md: duplicate/s);
	const found = await parent.call("subagent_list", { search: "postgres expert" });
	expect(found.text).toMatch(/^- expert-137 \(user\): Tunes Postgres.*180 more match/s);
	expect((await parent.delegate({ agent: "expert 137", task: "go" })).text).toMatch(/from: expert-137, .* 185 more/);

	const ran = await parent.delegate({ tasks: JSON.stringify([{ agent: "expert-137", task: "as text" }]) });
	expect(ran.details.results).toMatchObject([{ agent: "expert-137", status: "done", output: "echo: as text" }]);

	const { checks } = await fleet.json("doctor");
	const lines = checks.filter(({ name }) => name === "agents").map(({ detail }) => detail.replace(/^\/.*\.md: /, ""));
	expect(lines).toEqual([
		"205 agents, with 203 warnings.",
		"not loaded: description: is required",
		expect.stringContaining('duplicate agent "expert-0"'),
		...Array(200).fill('field "color" is not supported'),
		"skipped: it has no frontmatter",
	]);
});

const item = { agent: "scout", task: "a" };
const json = JSON.stringify;

test.each([
	["a list as JSON text", json([item]), [item]],
	["a list in a code fence", `\`\`\`json\n${json([item])}\n\`\`\``, [item]],
	["items as JSON text", [json(item)], [item]],
	["one item without a list", item, [item]],
	["bare tasks", ["a", "12"], [{ task: "a" }, { task: "12" }]],
	["an empty string", "", []],
	["null", null, []],
	["broken JSON, which Pi then refuses", '[{"task": ', '[{"task": '],
])("tasks and chain may be %s", (_story, sent, meant) => {
	const task = json([item]);
	expect(parseStringLists({ task, tasks: sent, chain: sent })).toEqual({ task, tasks: meant, chain: meant });
});
