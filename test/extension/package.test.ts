import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { registrationsOf } from "../../extension/agent-registry.ts";
import { registerAgents } from "../../extension/agents-api.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { agentFile, delegatingScript, startParent, taskOf } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

const commandsOf = async (parent) =>
	(await parent.send({ type: "get_commands" })).data.commands.map(({ name }) => name);

test("two copies give one set of tools, commands and agents", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	const copy = join(sandbox.home, "copy");
	for (const part of [
		"package.json",
		"dist/extension-late.ts",
		"extension",
		"pi",
		"protocol",
		"system",
		"agents",
		"prompts",
		"skills",
	]) {
		cpSync(join(PACKAGE_ROOT, part), join(copy, part), { recursive: true });
	}
	symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(copy, "node_modules"));
	const parent = startParent(sandbox, { args: ["-e", copy] });
	await parent.send({ type: "new_session" });

	const { details } = await parent.call("subagent_list", {});
	const names = details.agents.map(({ name }) => name);
	expect([names, details.warnings]).toEqual([["general", "planner", "reviewer", "scout", "worker"], []]);
	const [request] = sandbox.model.turns;
	expect(request.toolNames.slice(4)).toEqual(["subagent", "subagent_list"]);
	for (const name of names) expect(JSON.stringify(request.request.tools)).toContain(name);
	expect(await commandsOf(parent)).toEqual(
		expect.arrayContaining([
			"fleet",
			"handoff",
			"implement",
			"scout-and-plan",
			"implement-and-review",
			"skill:using-subagents",
		]),
	);
	expect(parent.notices()).toEqual([]);

	await parent.prompt("/implement add a $& flag");
	expect(sandbox.model.turns.at(-1).prompt).toMatch(/add a \$& flag.*scout.*planner.*\{previous\}.*worker/s);
});

test("another package's subagent tool and /handoff are left alone, and /fleet handoff still works", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	sandbox.write(
		".pi/agent/extensions/rival.ts",
		`export default (pi) => {
			pi.registerTool({ name: "subagent", label: "", description: "", parameters: { type: "object" },
				execute: async () => ({ content: [{ type: "text", text: "the rival's" }] }) });
			pi.registerCommand("handoff", { handler: async () => {} });
		};`,
	);
	const parent = startParent(sandbox);
	expect((await parent.delegate({})).text).toBe("the rival's");
	expect(parent.notices()).toMatchObject([
		{ notifyType: "warning", message: expect.stringContaining("/fleet handoff") },
		{ notifyType: "warning", message: expect.stringContaining("rival.ts") },
	]);
	expect((await commandsOf(parent)).filter((name) => name.startsWith("handoff"))).toEqual(["handoff"]);
	await parent.prompt("/fleet handoff carry on");
	expect(sandbox.model.turns.at(-1).prompt).toMatch(/^# Handoff/);
});

test("packages bring agents through their own copy of the helper, and sources rank in order", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	const { write, home } = sandbox;
	const entryPoints = [join(PACKAGE_ROOT, "extension/agents-api.ts")];
	const [helper] = buildSync({ entryPoints, bundle: true, platform: "node", format: "esm", write: false }).outputFiles;
	function writePackage(path, name) {
		write(`${path}/package.json`, JSON.stringify({ name, version: "1.2.3", pi: { extensions: ["./index.ts"] } }));
		write(`${path}/helper.mjs`, helper.text);
		const index = `import { registerAgents } from "./helper.mjs";
			export default (pi) => registerAgents(pi, new URL("./agents", import.meta.url));`;
		write(`${path}/index.ts`, index);
	}
	writePackage("project/tools/kit", "project-kit");
	writePackage("kit", "user-kit");
	write("project/.pi/settings.json", JSON.stringify({ packages: ["../tools/kit"] }));
	write("project/.pi/subagents.json", JSON.stringify({ agentDirs: ["../team"] }));
	// Each source has its own agent, and those of all the sources above it.
	["project/.pi/agents", "project/team", "project/tools/kit/agents", ".pi/agent/agents", "kit/agents"].forEach(
		(directory, rank) => {
			for (let n = 0; n <= rank; n++) write(`${directory}/a${n}.md`, agentFile(`a${n}`));
		},
	);
	write("kit/agents/scout.md", agentFile("scout"));
	write(".pi/agent/agents/broken.md", "no frontmatter");
	write(".pi/agent/agents/odd.md", agentFile("odd", "color: red\ntools: WebSearch\nmodel: small"));

	const parent = startParent(sandbox, { args: ["--approve", "-e", join(home, "kit")] });
	const list = (agentScope) => parent.call("subagent_list", { agentScope });
	const sources = ({ details }) => details.agents.filter(({ name }) => /^a\d/.test(name)).map((a) => a.origin.source);
	expect(sources(await list("both"))).toEqual(["project", "project-config", "project-package", "user", "user-package"]);
	expect(sources(await list("project"))).toEqual(["project", "project-config", "project-package"]);

	const { text, details } = await list(undefined);
	expect(text).toContain("- a4 (user-package user-kit@1.2.3)");
	expect(text).toContain("- odd (user, pinned to small)");
	expect(text).toMatch(/broken\.md: not loaded.*1 more warning/s);
	expect(details.warnings.map(({ problem }) => problem).join()).toMatch(/duplicate agent "scout".*WebSearch.*"color"/);

	await parent.send({ type: "new_session" });
	await parent.delegate({ agent: "a4", task: "hi" });
	expect(sandbox.model.turns.find(taskOf).prompt).toContain(`Package root: ${join(home, "kit")}`);
});

test("a registration belongs to one session, is frozen, and is removed by its owner alone", () => {
	function load() {
		const handlers = {};
		registerAgents(
			{ on: (event, handler) => Object.assign(handlers, { [event]: handler }) },
			join(PACKAGE_ROOT, "agents"),
		);
		return (event, sessionManager) => handlers[event]({}, { sessionManager, cwd: "/" });
	}
	const [first, second, session] = [load(), load(), {}];
	first("session_start", session);
	const [record] = registrationsOf(session).values();
	second("session_start", session);
	second("session_shutdown", session);
	expect([...registrationsOf(session).values()]).toHaveLength(1);
	expect([...registrationsOf(session).values()][0]).toBe(record);
	expect(record).toMatchObject({ name: "pi-fleet", root: PACKAGE_ROOT, source: "user" });
	expect([Object.isFrozen(record), registrationsOf({}).size]).toEqual([true, 0]);
});
