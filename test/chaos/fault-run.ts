import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { waitForExit } from "../../system/process-tree.ts";
import { makeRepository, writeFiles } from "../support/git.ts";
import { check, type PromiseName, type Violation } from "./checker.ts";
import { Dice } from "./dice.ts";
import { Faults } from "./faults.ts";
import { Ledger, type Prompt } from "./ledger.ts";
import { readRemains } from "./remains.ts";
import { misdelivered } from "./results.ts";
import { SABOTAGE } from "./sabotage.ts";
import { isRateLimited, readsResult, scriptFor, tokenOf } from "./script.ts";
import { editJson, type Machine, type Testbed } from "./testbed.ts";
import { User } from "./user.ts";
import { configure, Workload } from "./workload.ts";

const RECOVERY_MS = 60_000;
const LAST_EXIT_MS = 3_000;
const DRAFT = "draft";

export type Plan = { seed: string; faults: number; gapMs: number; breaks: PromiseName[] };

async function setUp(testbed: Testbed, ledger: Ledger): Promise<Machine> {
	const script = scriptFor(ledger.heard);
	testbed.model.script = (turn) => {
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
		editJson(join(machine.agentDir, "settings.json"), { extensions: [join(import.meta.dirname, "witness.js")] });
	}
	makeRepository(laptop.project, { "README.md": "A project.\n" });
	writeFiles(laptop.project, { [`${DRAFT}.txt`]: `${DRAFT}\n` });
	return laptop;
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

async function sabotage(testbed: Testbed, machine: Machine, user: User, breaks: PromiseName[]): Promise<void> {
	const instance = await user.spawn(machine.name);
	if (!instance) throw new Error("There is no instance to sabotage.");
	for (const [promise, breakIt] of Object.entries(SABOTAGE))
		if (breaks.includes(promise as PromiseName)) await breakIt({ testbed, machine, user, instance });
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
export async function faultRun(testbed: Testbed, plan: Plan): Promise<{ ledger: Ledger; violations: Violation[] }> {
	const ledger = new Ledger(join(testbed.dir, "witness.jsonl"));
	const laptop = await setUp(testbed, ledger);
	const user = new User(laptop, ledger);
	const workload = new Workload(testbed, ledger, new Dice(`${plan.seed} work`));
	const [working, attending] = [new AbortController(), new AbortController()];
	const attendants = testbed.machines.map((machine) => workload.attend(machine, attending.signal));

	if (plan.faults > 0) {
		await Promise.all(testbed.machines.map(({ name }) => user.spawn(name, { underTotal: name !== "desk" })));
		const faults = new Faults(testbed, ledger, new Dice(`${plan.seed} faults`));
		const injected = faults.inject(plan.faults, plan.gapMs).finally(() => working.abort());
		await Promise.all([injected, workload.run(working.signal)]);
		await awaitRecovery(laptop);
	}

	await Promise.all(testbed.machines.map((machine) => workload.look(machine)));
	const rollCall = await Promise.all(
		workload.active.map((instance) => user.resume(instance).then(() => user.prompt(instance, "say"))),
	);
	await awaitResults(testbed, ledger, rollCall);
	attending.abort();
	await Promise.all(attendants);
	if (plan.breaks.length > 0) await sabotage(testbed, laptop, user, plan.breaks);
	const survivors = await shutDown(testbed, ledger);
	const project = { root: laptop.project, draft: DRAFT };
	return { ledger, violations: check({ ...readRemains(testbed.machines), ledger, project, survivors, rollCall }) };
}
