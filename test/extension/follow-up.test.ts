import { expect, test } from "vitest";
import { startFleet } from "../support/fleet.ts";
import { agentFile, delegatingScript, startParent, taskOf } from "../support/pi-parent.ts";
import { startSandbox } from "../support/sandbox.ts";

const FOLLOW_UPS = {
	"a user message": `pi.sendUserMessage("anything to remember?", { deliverAs: "followUp" })`,
	"a custom message": `pi.sendMessage({ customType: "memory", content: "anything to remember?" }, { deliverAs: "followUp" })`,
};

/** An extension that adds one turn after the first answer. */
const extensionWith = (followUp) =>
	`export default (pi) => { let sent; pi.on("turn_end", () => { if (!sent) ${followUp}; sent = true; }); };`;

const script = (turn) => {
	if (turn.prompt === "anything to remember?") turn.reply("Nothing.");
	else if (taskOf(turn)) turn.reply(taskOf(turn));
	else delegatingScript(turn);
};

test.each(Object.entries(FOLLOW_UPS))("a prompt returns its report when %s follows it", async (_, followUp) => {
	const fleet = await startFleet({ script });
	await fleet.spawn("api", { args: ["-e", fleet.write("memory.js", extensionWith(followUp))] });
	expect((await fleet.client.prompt("api", "report")).text).toBe("echo: report\n\nNothing.");
	expect((await fleet.client.prompt("api", "next")).text).toBe("echo: next");
});

test("a subagent returns its report, and a contract is judged on that report", async () => {
	const sandbox = await startSandbox({ script });
	const followUp = `process.env.PI_FLEET_SUBAGENT_DEPTH && ${FOLLOW_UPS["a user message"]}`;
	sandbox.write(".pi/agent/extensions/memory.js", extensionWith(followUp));
	sandbox.write(".pi/agent/agents/counter.md", agentFile("counter", "output_format: json"));
	const parent = startParent(sandbox);
	expect((await parent.delegate({ task: "the report" })).text).toBe("the report\n\nNothing.");
	const { details } = await parent.delegate({ agent: "counter", task: "[1]" });
	expect(details.results[0]).toMatchObject({ status: "done", contract: "met", output: "[1]", usage: { turns: 2 } });
});
