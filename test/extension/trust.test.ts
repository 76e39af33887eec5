import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { agentFile, delegatingScript, runPi, startParent, taskOf } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

const CALL = { agent: "x", task: "hi", agentScope: "both" };

async function clonedRepository() {
	const sandbox = await startSandbox({ script: delegatingScript });
	sandbox.write("project/.pi/agents/x.md", agentFile("x"));
	const saveTrust = () => sandbox.write(".pi/agent/trust.json", JSON.stringify({ [sandbox.project]: true }));
	return { ...sandbox, saveTrust, childTurns: () => sandbox.model.turns.filter(taskOf) };
}

function answer(parent, confirmed) {
	return parent
		.next(({ method }) => method === "confirm")
		.then(({ id }) => parent.write({ type: "extension_ui_response", id, confirmed }));
}

test("a project's agent runs only after a yes, and either answer holds for the session", async () => {
	const sandbox = await clonedRepository();
	const { project, childTurns } = sandbox;
	mkdirSync(join(project, "src"));
	symlinkSync(join(project, "src"), join(sandbox.home, "link"));
	const parent = startParent(sandbox, { cwd: join(sandbox.home, "link") });
	const reasonFor = async (call) => (await parent.delegate(call)).details.trust[0].reason;

	expect((await parent.delegate({ agent: "x", task: "hi" })).text).toContain('no agent "x"');
	expect(await reasonFor({ ...CALL, confirmProjectAgents: false })).toBe("confirmation-disabled");

	const asked = parent.next(({ method }) => method === "confirm");
	const abandoned = parent.delegate(CALL);
	await asked;
	await parent.send({ type: "abort" });
	expect((await abandoned).isError).toBe(true);

	answer(parent, false);
	expect([await reasonFor(CALL), await reasonFor(CALL)]).toEqual(["declined", "declined"]);
	expect(childTurns()).toEqual([]);

	await parent.send({ type: "new_session" });
	answer(parent, true);
	const { text, details } = await parent.delegate(CALL);
	expect(text).toBe("echo: hi");
	const agents = [{ name: "x", source: "project", file: join(project, ".pi/agents/x.md") }];
	expect(details.trust).toEqual([{ root: project, allowed: true, reason: "confirmed", agents }]);
	expect(await reasonFor(CALL)).toBe("confirmed");
	expect(parent.events.filter(({ method }) => method === "confirm")).toHaveLength(3);
});

test("with nobody to ask, it takes --approve or saved trust", async () => {
	const sandbox = await clonedRepository();
	async function reasonWith(...flags) {
		const { stdout } = await runPi(sandbox, ["--mode", "json", ...flags], `call subagent ${JSON.stringify(CALL)}`);
		return stdout.match(/"reason":"([\w-]+)"/)[1];
	}
	expect(await reasonWith()).toBe("no-ui");
	expect(sandbox.childTurns()).toEqual([]);
	expect(await reasonWith("--approve")).toBe("approve-flag");
	sandbox.saveTrust();
	expect(await reasonWith()).toBe("saved-trust");
	expect(await reasonWith("--no-approve")).toBe("no-ui");
	expect(sandbox.childTurns()).toHaveLength(2);
});

const marker = (word) =>
	`export default (pi) => pi.on("before_agent_start", (event) => ({ systemPrompt: event.systemPrompt + " ${word}" }));`;

test("childExtensions load only from a trusted project, and only from inside it", async () => {
	const sandbox = await clonedRepository();
	const { write, project, childTurns } = sandbox;
	const configure = (childExtensions) =>
		write("project/.pi/settings.json", JSON.stringify({ piSubagents: { childExtensions } }));
	write("project/tools/guard.ts", marker("GUARDED"));
	symlinkSync(write("outside.ts", marker("OUTSIDE")), join(project, "tools/link.ts"));
	write("project/.pi/agents/y.md", agentFile("y", `extensions: ${sandbox.home}/outside.ts`));
	const parent = startParent(sandbox);
	await parent.send({ type: "get_state" });
	const refusalOf = async (entries) => {
		configure(entries);
		return (await parent.delegate({ task: "hi" })).text;
	};

	expect(await refusalOf(["../tools/guard.ts"])).toContain("not trusted");
	sandbox.saveTrust();
	expect(await refusalOf(["../tools/link.ts"])).toContain("outside the project");
	expect(await refusalOf(["../tools"])).toContain("not a file");
	expect(await refusalOf(["npm:some-package"])).toContain("not a file");
	expect(await refusalOf([7])).toContain("childExtensions.0");
	expect(await refusalOf(Array.from({ length: 17 }, (_, n) => write(`project/${n}.ts`, "")))).toContain("more than 16");
	expect(childTurns()).toEqual([]);

	configure(["../tools/guard.ts", "../tools/../tools/guard.ts"]);
	await parent.delegate({ ...CALL, agent: "y", extensions: [join(sandbox.home, "outside.ts")] });
	expect(childTurns()[0].system.match(/GUARDED|OUTSIDE/g)).toEqual(["GUARDED"]);
});

test("a project approved for one run is approved in its children too", async () => {
	const sandbox = await clonedRepository();
	sandbox.write("project/.pi/extensions/guard.ts", marker("GUARDED"));
	await startParent(sandbox, { args: ["--approve"] }).delegate({ task: "hi" });
	expect(sandbox.childTurns()[0].system).toContain("GUARDED");
});
