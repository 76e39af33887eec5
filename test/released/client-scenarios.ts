// Each scenario drives a pair of machines that run the build `fleet`, with the command or the SDK of the build
// `client`. It checks that the work was done, and returns every reply by name so that their fields can be compared.
import { expect } from "vitest";
import { startPair, TEST_EXTENSION, until } from "./machine.ts";

/** Pi's system message has a `skills` section only if it lists a skill, and it no longer lists those that pi-fleet brings. */
function addSkill(...machines) {
	for (const machine of machines)
		machine.write(".pi/agent/skills/notes/SKILL.md", "---\nname: notes\ndescription: Keeps notes.\n---\nKeep notes.\n");
}

const isWaiting = ({ activity }) => activity === "waiting";

export async function useCommand({ client, fleet }) {
	const from = client.folder;
	const { laptop, box, model, pairing } = await startPair(fleet, { from });
	addSkill(laptop, box);
	const supervisor = laptop.supervisorPid();
	const watcher = laptop.connect(fleet);
	const replies = { ...pairing };
	async function record(name, args, expected = { ok: true }) {
		replies[name] = await laptop.attempt(args, { from });
		expect(replies[name], name).toMatchObject(expected);
		return replies[name];
	}

	await record("spawn", ["spawn", "--label", "api", "--budget", "5", "--thinking", "low", "--", "-e", TEST_EXTENSION]);
	await record("prompt", ["prompt", "api", "hello"], { outcome: { text: "echo: hello" } });
	await record("status", ["status", "api"]);
	await record("logs", ["logs", "api"]);
	await record("rpc", ["rpc", "api", '{"type":"get_state"}'], { response: { data: { thinkingLevel: "low" } } });
	await record("unknown", ["status", "nobody"], { code: "unknown_instance" });
	await record("usage", ["prompt", "api"], { code: "bad_request" });

	await laptop.run("prompt", "api", "run: echo guarded", "--no-wait");
	await until(watcher, "api", isWaiting);
	const { questions } = await record("inbox", ["inbox"]);
	await record("answer", ["answer", questions[0].id, "--yes"]);
	await record("wait", ["wait", "api"], { outcome: { text: "ran: guarded" } });

	const { places } = await record("places", ["fork", "api"]);
	await record("fork", ["fork", "api", "--at", places[1].entryId, "--label", "early"]);
	await record("promptAll", ["prompt", "--all", "both"], { results: [{ ok: true }, { ok: true }] });
	const failing = record("failed", ["prompt", "early", "hold to fail"], { code: "failed" });
	(await model.nextTurn("hold to fail")).fail(400, "out of order");
	await failing;
	await laptop.run("prompt", "api", "hold to abort", "--no-wait");
	await model.nextTurn("hold to abort");
	await laptop.run("prompt", "api", "dropped", "--no-wait");
	await record("abort", ["abort", "api"], { dropped: ["dropped"] });
	await record("stop", ["stop", "early"]);
	await record("resume", ["resume", "early", "--budget", "9"], { instance: { budget: 9 } });

	await record("clone", ["clone", "early", "--worktree", "--label", "copy"]);
	await record("move", ["move", "copy", "--to", "box"], { instance: { machine: "box" } });
	await laptop.run("prompt", "box:copy", "run: echo new > new.txt");
	await record("diff", ["diff", "box:copy"], { patch: expect.stringContaining("+new") });
	await record("unpulled", ["rm", "box:copy"], { code: "unpulled_work" });
	await record("pullBranch", ["pull", "box:copy", "--branch", "work"]);
	await record("pull", ["pull", "box:copy"]);
	expect(laptop.read("new.txt")).toBe("new\n");
	await record("list", ["list", "--all-machines"]);
	await record("machines", ["machines"]);
	await record("doctor", ["doctor"]);
	await record("service", ["service", "systemd"]);
	await record("completion", ["completion", "bash"]);
	await record("rm", ["rm", "box:copy"]);
	await record("revoke", ["revoke", "box"]);

	// A client that lost the supervisor would have started one of its own build.
	expect(laptop.supervisorPid()).toBe(supervisor);
	await record("shutdown", ["shutdown", "--stop-instances"]);
	await box.run("shutdown");
	return replies;
}

async function firstOf(items, test = () => true) {
	for await (const item of items) if (test(item)) return item;
	throw new Error("The stream ended early.");
}

export async function useSdk({ client, fleet }) {
	const { laptop, box, model } = await startPair(fleet);
	addSkill(laptop, box);
	const sdk = laptop.connect(client);
	const replies = {};
	async function record(name, reply, expected = {}) {
		replies[name] = await reply;
		expect(replies[name], name).toMatchObject(expected);
		return replies[name];
	}

	const options = { label: "api", cwd: laptop.project, budget: 5, args: ["-e", TEST_EXTENSION] };
	await record("spawn", sdk.spawn(options), { status: "online" });
	const events = await sdk.events("api");
	await record("prompt", sdk.prompt("api", "hello"), { text: "echo: hello" });
	const settled = firstOf(events, ({ event }) => event.type === "agent_settled");
	await record("events", settled);
	await record("status", sdk.status("api"), { cost: 0.002 });
	await record("track", firstOf(sdk.track("api")), { label: "api" });
	await record("watch", firstOf(sdk.watch()), { instances: [{ label: "api" }] });
	await record("conversation", Array.fromAsync(sdk.conversation("api")));
	await record("rpc", sdk.rpc("api", { type: "get_state" }), { success: true });
	const stream = await sdk.rpcStream("api");
	await stream.send({ type: "get_state", id: "mine" });
	const response = firstOf(stream.lines, (line) => line.includes("mine"));
	await record("rpcStream", response.then(JSON.parse), { success: true });
	const refusal = sdk.status("nobody").catch(({ name, code, message, remedy }) => ({ name, code, message, remedy }));
	await record("unknown", refusal, { code: "unknown_instance" });

	const ticket = await record("submit", sdk.submit("api", "run: echo guarded"));
	await until(sdk, "api", isWaiting);
	const [question] = await record("inbox", sdk.inbox());
	await record("answer", sdk.answer(question.id, { confirmed: true }));
	await record("outcome", sdk.outcome(ticket), { text: "ran: guarded" });
	await sdk.submit("api", "hold");
	await model.nextTurn("hold");
	await record("abort", sdk.abort("api"), { wasBusy: true });
	await record("wait", sdk.wait("api"), { outcome: { kind: "aborted" } });

	const places = await record("places", sdk.places("api"));
	await record("fork", sdk.fork("api", places[1].entryId, { label: "early" }));
	await record("stop", sdk.stop("early"), { status: "stopped" });
	await record("resume", sdk.resume("early"), { status: "online" });
	await record("clone", sdk.clone("early", { label: "copy", worktree: true }));
	replies.progress = [];
	await record("move", sdk.move("copy", "box", { onProgress: (progress) => replies.progress.push(progress) }));
	await sdk.prompt("box:copy", "run: echo new > new.txt");
	const { patch, ...summary } = await sdk.diff("box:copy");
	await record("diff", summary, { stat: { fileCount: 1 } });
	expect(Buffer.concat(await Array.fromAsync(patch)).toString()).toContain("+new");
	await record("pull", sdk.pull("box:copy"));
	expect(laptop.read("new.txt")).toBe("new\n");
	await record("list", sdk.list({ allMachines: true }));
	await record("machines", sdk.machines());
	await record("remove", sdk.remove("box:copy"));
	replies.shutdown = await sdk.shutdown({ stopInstances: true });
	await box.run("shutdown");
	return replies;
}
