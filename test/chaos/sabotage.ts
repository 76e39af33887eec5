// Breaks each promise on purpose, from outside the product, to show that the checker notices.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Instance } from "../../client/index.ts";
import { PI_SCRIPT } from "../../demo/scratch-home.ts";
import { signalProcess, waitForExit } from "../../system/process-tree.ts";
import type { PromiseName } from "./checker.ts";
import type { Ledger } from "./ledger.ts";
import { makeOrigin } from "./origin.ts";
import { editJson, type Machine, type Testbed } from "./testbed.ts";
import { Ticket, type TicketScene } from "./ticket.ts";
import { putAndGet } from "./ticket-copies.ts";
import { nextNumber, type User } from "./user.ts";

/** `instance` is idle, and runs on `machine`, where `user` sits. */
type Scene = { testbed: Testbed; machine: Machine; user: User; ledger: Ledger; instance: Instance };

/** `afterWrite` runs when a request has written into a folder, before the ticket looks there. */
const ticketScene = ({ user, ledger }: Scene, afterWrite: (root: string) => void): TicketScene => ({
	ledger,
	user: () => user,
	writing: (root, request) => request().finally(() => afterWrite(root)),
});

/** A ticket with one edit. */
async function startTicket(scene: Scene, afterWrite = (_root: string) => {}) {
	const { testbed, machine, user } = scene;
	const origin = makeOrigin(join(testbed.dir, "origins", String(nextNumber())));
	const instance = await user.spawn(machine.name, { ticketOrigin: origin });
	if (!instance) throw new Error("There is no ticket to sabotage.");
	const ticket = new Ticket(ticketScene(scene, afterWrite), origin, instance);
	await ticket.editByExec();
	return ticket;
}

/** In the order in which they can all be done to one instance. */
export const SABOTAGE: Record<PromiseName, (scene: Scene) => Promise<unknown>> = {
	async "at-most-once"({ user, instance, machine }) {
		const { token } = await user.prompt(instance, "say");
		await machine.client.prompt(instance.id, token);
	},

	"true-outcomes": ({ user, instance, machine }) =>
		user.prompt(instance, "say", async (token) => {
			await machine.client.wait(instance.id);
			editJson(join(machine.stateDir, "instances", instance.id, "outcomes", `${token}.json`), { kind: "failed" });
		}),

	"done-means-checked": ({ user, instance, machine }) =>
		user.prompt(instance, "quota", async (token) => {
			await machine.client.abort(instance.id);
			await machine.client.wait(instance.id);
			editJson(join(machine.stateDir, "instances", instance.id, "outcomes", `${token}.json`), { kind: "answered" });
		}),

	"questions-wait": ({ user, instance, machine: { client } }) =>
		user.prompt(instance, "ask", async () => {
			for await (const { questions: [question] = [] } of client.track(instance.id))
				if (question) return client.answer(question.id, { confirmed: true });
		}),

	async "results-once"({ user, instance, machine: { client } }) {
		await user.prompt(instance, "delegate");
		for await (const { backgroundTasks } of client.track(instance.id)) if (!backgroundTasks) break;
		const { sessionFile = "" } = (await client.wait(instance.id)).instance;
		const entry = readFileSync(sessionFile, "utf8")
			.split("\n")
			.find((line) => line.includes("pi-fleet.subagent-results"));
		const again = { ...JSON.parse(entry ?? ""), id: "again", parentId: null };
		writeFileSync(`${sessionFile}.again.jsonl`, `{}\n${JSON.stringify(again)}\n`);
	},

	async "no-lost-message"({ user, instance }) {
		const { token } = await user.prompt(instance, "say");
		const { sessionFile = "" } = instance;
		writeFileSync(sessionFile, readFileSync(sessionFile, "utf8").replaceAll(`"${token}"`, '""'));
	},

	async "one-writer"({ instance: { sessionFile = "" }, machine: { env } }) {
		const args = [PI_SCRIPT, "--mode", "rpc", "--session", sessionFile];
		await once(spawn(process.execPath, args, { env, stdio: "ignore" }), "exit");
	},

	async "no-lost-file"({ user, instance }) {
		const { token } = await user.prompt(instance, "write");
		rmSync(join(instance.cwd, `${token}.txt`));
	},

	async "fork-goes-back"({ user, machine, ledger }) {
		const source = await user.spawn(machine.name);
		for (const kind of ["say", "say"]) if (source) await user.prompt(source, kind);
		const fork = source && (await user.fork(source, machine.name));
		const { token } = ledger.jobs.get(fork?.label ?? "")?.forkedAt ?? {};
		const lines = readFileSync(source?.sessionFile ?? "", "utf8").split("\n");
		appendFileSync(fork?.sessionFile ?? "", `${lines.find((line) => line.includes(`"${token}"`))}\n`);
	},

	async "all-or-nothing"(scene) {
		const ticket = await startTicket(scene, (root) => rmSync(join(root, "b"), { recursive: true }));
		await ticket.pull();
	},

	"only-checked-lands": async (scene) => (await startTicket(scene)).landPastVeto("true"),

	async "rm-loses-nothing"(scene) {
		const { instance } = await startTicket(scene);
		await scene.machine.client.remove(instance.id, { force: true });
		scene.ledger.removals.add(instance.label);
	},

	async "whole-copies"(scene) {
		const ticket = await startTicket(scene);
		await putAndGet(
			ticketScene(scene, (root) => truncateSync(join(root, "two.bin"), 1)),
			ticket,
			join(scene.testbed.dir, "copies"),
		);
	},

	"no-leaked-process": ({ user, instance }) => user.prompt(instance, "escape"),

	async "total-holds"({ user, machine }) {
		const capped = await user.spawn(undefined, { underTotal: true });
		if (!capped) throw new Error("There is no instance under a total.");
		await machine.client.resume(capped.id, { totalBudget: 1 });
		for (let sent = 0; sent < 5; sent++) await user.prompt(capped, "say");
	},

	recovers: ({ user, instance }) => user.resume(instance, { budget: -1 }),

	async "one-owner"({ user, instance }) {
		await user.move(instance, "box", false);
		await user.resume(instance, { force: true });
	},

	async "supervisor-lives"({ testbed, machine }) {
		const supervisor = testbed.supervisorOf(machine);
		if (!supervisor) throw new Error(`${machine.name} has no supervisor.`);
		signalProcess(supervisor, "SIGKILL");
		await waitForExit([supervisor], 5_000);
		await machine.client.list();
	},
};
