import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { isRunning, readSession, startFleet } from "../support/fleet.ts";

test("a clone made during a tool call has a valid history, reruns nothing, and leaves the source alone", async () => {
	const fleet = await startFleet();
	const source = await fleet.spawn("source", {
		thinking: "high",
		args: ["--tools", "bash", "--append-system-prompt", "Be kind."],
	});
	const { pid: bash } = await fleet.beginLongBash("source");
	const before = readFileSync(source.sessionFile, "utf8");

	const { instance } = await fleet.json("clone", "source");
	expect(instance).toMatchObject({
		label: "source-2",
		parent: source.id,
		activity: "idle",
		model: "scripted/main",
		thinking: "high",
	});
	expect((await fleet.client.prompt("source-2", "what happened?")).kind).toBe("answered");
	const turn = await fleet.model.nextTurn("what happened?");
	expect(turn.textsOf("tool")).toEqual([expect.stringContaining("was not run again here")]);
	expect([turn.toolNames, turn.system.includes("Be kind.")]).toEqual([["bash"], true]);

	expect(isRunning(bash)).toBe(true);
	expect(readFileSync(source.sessionFile, "utf8")).toBe(before);
	expect(await fleet.client.status("source")).toMatchObject({ activity: "working", doing: "running bash" });
	expect(readSession(instance.sessionFile)[0].parentSession).toBe(source.sessionFile);
});

test("fork lists the places, and branches before one of them while the source streams", async () => {
	const fleet = await startFleet();
	await fleet.spawn("source");
	for (const text of ["one", "two"]) await fleet.client.prompt("source", text);
	const outcome = fleet.client.prompt("source", "hold");
	const streaming = await fleet.model.nextTurn("hold");
	streaming.say("half ");

	const { places } = await fleet.json("fork", "source");
	expect(places.map(({ text }) => text)).toEqual(["one", "two", "hold"]);
	await fleet.cli("fork", "source", "--at", places[1].entryId, "--label", "other", "--prompt", "two, differently");
	expect((await fleet.model.nextTurn("differently")).textsOf("user", "assistant")).toEqual([
		"one",
		"echo: one",
		"two, differently",
	]);
	expect(await fleet.json("fork", "source", "--at", "zzz")).toMatchObject({ code: "unknown_entry" });

	streaming.reply("and half");
	expect((await outcome).text).toBe("half and half");
});

test("a session that Pi has not saved yet, and a stopped instance, can be cloned", async () => {
	const fleet = await startFleet();
	await fleet.spawn("source");
	await fleet.client.rpc("source", { type: "new_session" });
	await fleet.client.rpc("source", { type: "bash", command: "echo only in memory" });
	await fleet.client.clone("source", { label: "second" });
	await fleet.client.stop("second");
	await fleet.client.clone("second", { label: "third" });

	await fleet.client.prompt("third", "hello");
	expect((await fleet.model.nextTurn()).textsOf("user")[0]).toContain("only in memory");
	expect(await fleet.client.status("second")).toMatchObject({ status: "stopped" });
});
