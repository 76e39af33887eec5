import { Dice } from "../chaos/dice.ts";
import { clone, move, spawn } from "./copies.ts";
import { EDIT_WEIGHTS, edit, makeCheckout } from "./edits.ts";
import type { KillPlan } from "./kills.ts";
import { Ledger, type Worker } from "./ledger.ts";
import { pull } from "./pull.ts";
import { remove } from "./remove.ts";
import { type Round, surveyBefore } from "./round.ts";
import { startTestbed, type Testbed } from "./testbed.ts";

const MAX_WORKERS = 3;

/** How often each command is in a run's deck. A deck, unlike dice, gives every run every command. */
const DECK = { spawn: 2, clone: 2, move: 1, pull: 5, "pull-branch": 3, "pull-again": 2, "pull-undo": 2, rm: 3 };

const COMMANDS: Record<string, (round: Round, worker: Worker) => Promise<void>> = {
	spawn,
	clone,
	move,
	rm: remove,
	pull: (round, worker) => pull(round, "pull", worker, {}),
	"pull-again": (round, worker) => pull(round, "pull-again", worker, { again: true }),
	"pull-undo": (round, worker) => pull(round, "pull-undo", worker, { undo: true }),
	"pull-branch"(round, worker) {
		const { dice } = round;
		const branch = `pulled-${dice.chance(0.8) ? worker.name : "shared"}`;
		return pull(round, "pull-branch", worker, { branch, withoutMine: dice.chance(0.2) || undefined });
	},
};

/** All that a set of runs must complete at least once. */
export const kindsToComplete = (skipped: Set<string>): string[] =>
	[
		...Object.keys(DECK),
		...Object.keys(EDIT_WEIGHTS),
		...(skipped.has("kill") ? [] : ["kill while writing", "kill at another step"]),
	].filter((kind) => !skipped.has(kind));

function planKill({ laptop, box }: Testbed, dice: Dice, command: string, worker?: Worker): KillPlan | undefined {
	const victim = dice.pick(["git", "supervisor", "supervisor and git"] as const);
	const writesFiles = command.startsWith("pull") && command !== "pull-branch";
	if (writesFiles && dice.chance(0.35))
		return { machine: laptop, victim, watching: "checkout", eventCount: Math.ceil(dice.between(0, 60)) };
	if (!dice.chance(0.25)) return undefined;
	const usesBox = command === "move" || worker?.address.startsWith("box:");
	const machine = usesBox && dice.chance(0.5) ? box : laptop;
	return { machine, victim, watching: "state", eventCount: Math.ceil(dice.between(0, 12)) };
}

/** One seeded run, which throws at the first command that breaks a promise. `skipped` names steps and checks to omit. */
export async function run(seed: string, skipped: Set<string>, count: (kind: string) => void): Promise<string[]> {
	const testbed = await startTestbed();
	const ledger = new Ledger(testbed.laptop.project);
	makeCheckout(ledger);
	const allowed = (weights) => Object.fromEntries(Object.entries(weights).filter(([kind]) => !skipped.has(kind)));
	// Each round has dice of its own, so that a kill which lands elsewhere in a replay changes as little as it can.
	let roundCount = 0;

	async function play(command: string, chosen?: Worker): Promise<Worker | undefined> {
		const dice = new Dice(`${seed}/${roundCount++}`);
		const { user, workers } = ledger;
		const undoable = workers.filter((one) => one.family.lastPull?.worker === one);
		const worker = chosen ?? dice.pick(command === "pull-undo" && undoable.length > 0 ? undoable : workers);
		const kill = skipped.has("kill") ? undefined : planKill(testbed, dice, command, worker);
		function act(kind: string, writer, tree = writer.trees[0]) {
			if (skipped.has(kind)) return;
			edit(kind, { ledger, dice, writer, tree });
			count(kind);
		}

		// A command that follows a pull gets little new work, or nearly every rm would be refused.
		for (let left = chosen ? dice.between(-1, 1) : dice.between(1, 6); left > 0; left--) {
			const writer = dice.pick([user, user, worker, worker, dice.pick(workers)]) ?? user;
			act(dice.weighted(allowed(EDIT_WEIGHTS)), writer, dice.chance(0.2) ? dice.pick(writer.trees) : undefined);
		}
		if (chosen && command !== "pull-undo" && dice.chance(0.4)) act("discard", user);
		if (kill?.watching === "checkout" && command !== "pull-undo") act("edit-many", worker);
		else if (command === "pull") act(dice.pick(["edit", "add"]), worker);

		await COMMANDS[command]({ testbed, ledger, dice, kill, count, before: surveyBefore(ledger) }, worker);
		const broken = ledger.violations.filter(({ check }) => !skipped.has(check));
		if (broken.length > 0) throw new Error(broken.map(({ check, detail }) => `${check}: ${detail}`).join("\n"));
		// The workspace of an instance that is set aside stays, and so do its lines.
		if (ledger.workers.length > MAX_WORKERS) await testbed.laptop.client.stop(ledger.workers.shift().address);
		return worker;
	}

	const dealer = new Dice(seed);
	const deck = Object.entries(allowed(DECK)).flatMap(([command, times]) => Array(times).fill(command));
	try {
		while (deck.length > 0) {
			const [command] = deck.splice(Math.floor(dealer.between(0, deck.length)), 1);
			const afterPull = dealer.chance(0.6) && ["rm", "pull-again", "pull-undo"].includes(command);
			while (ledger.workers.length === 0) await play("spawn");
			await play(command, afterPull ? await play("pull") : undefined);
		}
		return ledger.steps;
	} catch (error) {
		const steps = ledger.steps.join("\n");
		error.message = `${error.message}\n\nReplay with WORK_SAFETY_SEED=${seed}. The steps were:\n${steps}`;
		throw error;
	}
}
