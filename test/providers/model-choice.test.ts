import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { makeRepository } from "../support/git.ts";
import { addHostedProviders } from "../support/hosted-providers.ts";
import { startMachines } from "../support/machines.ts";
import { agentFile, delegatingScript, startParent } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

const NEWER = "anthropic/claude-newer-than-pi-9";
const ARN = "amazon-bedrock/arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2c3";

/** These two are only listed, and are sent nothing. */
const gateways = ({ origin }) => ({
	openrouter: { baseUrl: origin, apiKey: "scripted" },
	"amazon-bedrock": { baseUrl: origin, apiKey: "scripted" },
});

test("an id that is newer than Pi runs, and survives a restart, a handoff and a move; a Bedrock ARN starts", async () => {
	const { laptop, box, model } = await startMachines();
	const { client } = laptop;
	makeRepository(laptop.project, { "app.txt": "one\n" });
	addHostedProviders(laptop, gateways(model));
	expect(await laptop.spawn("arn", { model: ARN })).toMatchObject({ status: "online", model: ARN });

	const { notes } = await laptop.spawn("api", { model: NEWER });
	expect(notes).toEqual([expect.stringContaining(`Pi does not list ${NEWER}`)]);
	await client.prompt("api", "one");
	await client.stop("api");
	await client.resume("api");
	await client.rpc("api", { type: "set_thinking_level", level: "low" });
	await client.prompt("api", "/handoff two");
	expect((await client.rpc("api", { type: "get_state" })).data.thinkingLevel).toBe("low");
	await expect(client.move("api", "box")).rejects.toMatchObject({ code: "model_unavailable" });
	addHostedProviders(box);
	await client.move("api", "box");
	expect(await client.prompt("box:api", "three")).toMatchObject({ kind: "answered", text: "echo: three" });
	expect(model.turns.map(({ request }) => `anthropic/${request.model}`)).toEqual(Array(4).fill(NEWER));
});

test("a subagent stays with its parent's provider unless it is pinned, and a pin may be newer than Pi", async () => {
	const sandbox = await startSandbox({ script: delegatingScript });
	addHostedProviders(sandbox);
	const fields = {
		thrifty: "preferred_models: claude-haiku-4-5",
		fable: "model: fable",
		unheard: "model: luna",
		pinned: `model: ${NEWER}`,
	};
	for (const [name, field] of Object.entries(fields))
		sandbox.write(`.pi/agent/agents/${name}.md`, agentFile(name, field));
	const parent = startParent(sandbox);
	const run = (...agents) => parent.delegate({ tasks: agents.map((agent) => ({ agent, task: "go" })) });
	const choices = ({ details }) => details.results.map((task) => `${task.model} ${task.modelFrom} ${task.status}`);

	const local = await run(...Object.keys(fields));
	expect(choices(local)).toEqual([...Array(3).fill("scripted/main parent done"), `${NEWER} agent done`]);
	expect(local.text).toContain(`Pi does not list ${NEWER}`);
	const requested = new Set(sandbox.model.turns.map(({ request }) => request.model));
	expect(requested).toEqual(new Set(["main", "claude-newer-than-pi-9"]));
	expect((await parent.delegate({ task: "go", model: "mini" })).text).toContain("is not available");

	await parent.send({ type: "set_model", provider: "openai", modelId: "gpt-6-sol" });
	expect(choices(await run("unheard"))).toEqual(["openai/gpt-6-luna preferred done"]);

	sandbox.write(".pi/agent/settings.json", '{"piSubagents": {"allowedModels": ["anthropic/claude-haiku-4-5"]}}');
	expect(choices(await run("thrifty"))).toEqual(["anthropic/claude-haiku-4-5 preferred done"]);
	expect((await run("pinned")).text).toContain("not in piSubagents.allowedModels");
});

test("--agent stays with the provider and region of Pi's default model", async () => {
	const fleet = await startFleet();
	addHostedProviders(fleet, gateways(fleet.model));
	fleet.write(".pi/agent/agents/writer.md", agentFile("writer", "model: sonnet"));
	const settings = (defaultProvider, defaultModel) => JSON.stringify({ defaultProvider, defaultModel });
	const modelOf = async (...args) => (await fleet.json("spawn", "--agent", ...args)).instance.model;

	expect(await modelOf("scout")).toBe("scripted/main");
	fleet.write(".pi/agent/settings.json", settings("openrouter", "anthropic/claude-opus-5"));
	expect(await modelOf("scout")).toBe("openrouter/anthropic/claude-haiku-4.5");
	fleet.write(".pi/agent/settings.json", settings("amazon-bedrock", "eu.anthropic.claude-opus-5"));
	expect(await modelOf("writer")).toBe("amazon-bedrock/eu.anthropic.claude-sonnet-5-5");
	fleet.write("project/.pi/settings.json", settings("scripted", "small"));
	expect(await modelOf("scout", "--", "--approve")).toBe("scripted/small");
});

// Tests run offline, where Pi refreshes nothing. This lets the refresh reach llama.cpp, on loopback, and nothing else.
const ONLY_LLAMA_IS_ONLINE = `import { ModelRegistry } from "@earendil-works/pi-coding-agent";
const { refresh } = ModelRegistry.prototype;
ModelRegistry.prototype.refresh = function (options) {
	return refresh.call(this, { allowNetwork: true, ...options, providers: ["llama.cpp"] });
};
export default () => {};`;

test("a machine that has never run Pi lists the models of its local server, and can start on one", async () => {
	const catalogue = JSON.stringify({ data: [{ id: "qwen-local", status: { value: "loaded" } }] });
	const llama = createServer(({ url }, response) => response.end(url.startsWith("/models") ? catalogue : "{}"));
	await once(llama.listen(0, "127.0.0.1"), "listening");
	onTestFinished(() => llama.close());
	const fleet = await startFleet();
	fleet.write(".pi/agent/extensions/online.ts", ONLY_LLAMA_IS_ONLINE);
	const env = { LLAMA_BASE_URL: `http://127.0.0.1:${llama.address().port}` };
	const json = async (...args) => JSON.parse((await fleet.start(["--json", ...args], { env }).done).stdout);

	expect((await json("machines")).machines[0].models).toContain("llama.cpp/qwen-local");
	expect(await json("spawn", "--model", "llama.cpp/qwen-local")).toMatchObject({ instance: { status: "online" } });
});
