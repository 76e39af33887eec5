import { RpcClient } from "@earendil-works/pi-coding-agent";
import { expect, onTestFinished, test } from "vitest";
import { FLEET_BIN } from "../../demo/scratch-home.ts";
import { startMachines } from "../support/machines.ts";

test("Pi's own RpcClient drives an instance on another machine through rpc-stream", async () => {
	const { laptop, box, model } = await startMachines();
	const { sessionId } = await box.spawn("api");
	// RpcClient runs `node CLI --mode rpc`, so the script replaces those arguments with ours.
	const cliPath = laptop.write(
		"remote-pi.cjs",
		`process.argv.splice(2, Infinity, "rpc-stream", "box:api"); require(${JSON.stringify(FLEET_BIN)});`,
	);
	// It adds its `env` to this process's own, which a test must not pass on.
	const cleared = Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined]));
	const pi = new RpcClient({ cliPath, cwd: laptop.project, env: { ...cleared, ...laptop.env } });
	onTestFinished(() => pi.stop());
	await pi.start();

	expect(await pi.getState()).toMatchObject({ sessionId, isStreaming: false });
	const events = await pi.promptAndWait("run: pwd");
	expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining(["tool_execution_end", "message_update"]));
	expect(await pi.getLastAssistantText()).toBe(`ran: ${box.project}`);

	await pi.setModel("scripted", "small");
	await pi.prompt("hold");
	expect((await model.nextTurn("hold")).request.model).toBe("small");
	await pi.abort();
	await pi.stop();
	expect(await laptop.client.wait("box:api")).toMatchObject({
		instance: { status: "online", model: "scripted/small", task: "hold" },
		outcome: { kind: "aborted" },
	});
});
