import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { waitForExit } from "../../system/process-tree.ts";
import { check, type PromiseName, type Violation } from "./checker.ts";
import { Dice } from "./dice.ts";
import { type FaultPlan, Faults } from "./faults.ts";
import { FleetView } from "./fleet-view.ts";
import type { Ledger, Prompt } from "./ledger.ts";
import { makeOrigin } from "./origin.ts";
import { readRemains } from "./remains.ts";
import { misdelivered } from "./results.ts";
import { SABOTAGE } from "./sabotage.ts";
import { childAnswersIn, isRateLimited, kindOf, readsResult, scriptFor, tokenOf } from "./script.ts";
import { editJson, MARK, type Machine, type Testbed } from "./testbed.ts";
import { workOnTickets } from "./ticket-queue.ts";
import { User } from "./user.ts";
import { configure, Workload } from "./workload.ts";

const RECOVERY_MS = 60_000;
const LAST_EXIT_MS = 3_000;
const TICKETS_AT_ONCE = 2;

export type Plan = FaultPlan & { seed: string; breaks: PromiseName[] };

async function setUp(testbed: Testbed, ledger: Ledger): Promise<Machine> {
	const script = scriptFor(ledger.heard);
	const answered = new Set<string>();
	testbed.model.script = (turn) => {
		// The model would keep the body of every request.
		testbed.model.turns.length = 0;
		for (const token of new Set(childAnswersIn(turn)).difference(answered)) {
			answered.add(token);
			ledger.completed.push({ operation: `${kindOf(token) === "delegate" ? "background" : "foreground"} result` });
		}
		ledger.modelRequests.push({
			token: readsResult(turn) ? "" : tokenOf(turn),
			at: Date.now(),
			refused: isRateLimited(turn),
		});
		return script(turn);
	};
	await testbed.startRadius();
	const env = { WITNESS_LOG: ledger.witnessLog };
	const laptop = await testbed.addMachine("laptop", "operator", env);
	const [, box] = await Promise.all([
		testbed.addMachine("desk", "operator", env),
		testbed.addMachine("box", "worker", env),
	]);
	await testbed.connectOverSsh(laptop, box);
	for (const machine of testbed.machines) {
		configure(machine, 0);
		// A check in a sandbox has to log its pass, and a process there has to show whose it is.
		const allowed = [
			`sandboxWrite = ${dirname(ledger.witnessLog)}`,
			"sandboxVariable = WITNESS_LOG",
			`sandboxVariable = ${MARK}`,
		];
		writeFileSync(join(machine.home, ".gitconfig"), `[pi-fleet]\n${allowed.join("\n")}\n`);
		editJson(join(machine.agentDir, "settings.json"), { extensions: [join(import.meta.dirname, "witness.js")] });
	}
	makeOrigin(laptop.project);
	return laptop;
}

type Parts = { testbed: Testbed; ledger: Ledger; view: FleetView; workload: Workload };

/** Resolves when the last fault is over and every request has ended. */
async function workUnderFaults({ testbed, ledger, view, workload }: Parts, plan: Plan): Promise<void> {
	const faults = new Faults(testbed, ledger, new Dice(`${plan.seed} faults`), plan);
	const working = new AbortController();
	// The origins belong to the first machine, and a workspace to the machine whose home it is in.
	const machineOf = (root: string) => testbed.machines.find(({ home }) => root.startsWith(home)) ?? testbed.machines[0];
	const writing = <T>(root: string, request: () => Promise<T>) =>
		faults.aimAtWrite(root, machineOf(root) as Machine, request);
	const queues = Array.from({ length: TICKETS_AT_ONCE }, (_, queue) => {
		const dice = new Dice(`${plan.seed} tickets ${queue}`);
		const users = { owner: workload.users[0], user: () => dice.pick(workload.users) };
		return workOnTickets({ testbed, ledger, view, dice, writing, ...users }, working.signal);
	});
	await Promise.all([faults.inject().finally(() => working.abort()), workload.run(working.signal), ...queues]);
}

/** Waits until every link is back and every move has ended. What has not by then, the checker reports. */
async function awaitRecovery({ client }: Machine): Promise<void> {
	for (const end = Date.now() + RECOVERY_MS; Date.now() < end; await sleep(250)) {
		const { instances } = await client.list({ allMachines: true });
		const unsettled = instances.some((each) => each.moving || each.unreachableSince || each.status === "starting");
		if (!unsettled) return;
	}
}

/** Children may outlast the last prompt. A result that has not come by then, the checker reports. */
async function awaitResults({ machines }: Testbed, ledger: Ledger, rollCall: Prompt[]): Promise<void> {
	for (const end = Date.now() + RECOVERY_MS; Date.now() < end; await sleep(500))
		if (misdelivered({ ...readRemains(machines), ledger, rollCall }).next().done) return;
}

async function sabotage(
	testbed: Testbed,
	machine: Machine,
	user: User,
	ledger: Ledger,
	breaks: PromiseName[],
): Promise<void> {
	const instance = await user.spawn(machine.name);
	if (!instance) throw new Error("There is no instance to sabotage.");
	for (const [promise, breakIt] of Object.entries(SABOTAGE))
		if (breaks.includes(promise as PromiseName)) await breakIt({ testbed, machine, user, ledger, instance });
}

/** Stops everything as a user would, and returns the command lines of what is left. */
async function shutDown(testbed: Testbed, ledger: Ledger): Promise<string[]> {
	testbed.closeSsh();
	for (const machine of testbed.machines) {
		await machine.client.list();
		const supervisor = testbed.supervisorOf(machine);
		ledger.supervisors.ended.add(`${supervisor?.pid}_${supervisor?.started}`);
		await machine.client.shutdown({ stopInstances: true });
	}
	const left = () => testbed.processes().filter(({ pid }) => pid !== testbed.radius?.pid);
	await waitForExit(left(), LAST_EXIT_MS);
	return left().map(({ pid, command }) => `${pid} ${command.trim()}`);
}

/** Work under faults, then recovery, then a last prompt to each job, then the check. */
export async function faultRun(testbed: Testbed, ledger: Ledger, plan: Plan): Promise<Violation[]> {
	const laptop = await setUp(testbed, ledger);
	const user = new User(laptop, ledger);
	const view = new FleetView(testbed, ledger);
	const workload = new Workload(testbed, ledger, view, new Dice(`${plan.seed} work`));
	const attending = new AbortController();
	const attendants = testbed.machines.map((machine) => workload.attend(machine, attending.signal));

	if (plan.faults > 0) {
		await Promise.all(testbed.machines.map(({ name }) => user.spawn(name, { underTotal: name === "box" })));
		await workUnderFaults({ testbed, ledger, view, workload }, plan);
		await awaitRecovery(laptop);
	}

	await Promise.all(testbed.machines.map((machine) => view.look(machine)));
	const rollCall = await Promise.all(
		view.active.map((instance) => user.resume(instance).then(() => user.prompt(instance, "say"))),
	);
	await awaitResults(testbed, ledger, rollCall);
	attending.abort();
	await Promise.all(attendants);
	if (plan.breaks.length > 0) await sabotage(testbed, laptop, user, ledger, plan.breaks);
	const survivors = await shutDown(testbed, ledger);
	const origins = new Set([laptop.project, ...ledger.jobs.values().map(({ origin }) => origin)]);
	const remains = readRemains(testbed.machines, [...origins]);
	for (const record of remains.records) ledger.noteInstance(record);
	return check({ ...remains, ledger, project: laptop.project, survivors, rollCall });
}
