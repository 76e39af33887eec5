import { Dice } from "../chaos/dice.ts";
import { clone, move, spawn } from "./copies.ts";
import { EDIT_CARDS, edit, makeCheckout } from "./edits.ts";
import type { KillPlan } from "./kills.ts";
import { Ledger, type Worker, type Writer } from "./ledger.ts";
import { pull } from "./pull.ts";
import { remove } from "./remove.ts";
import { type Round, surveyBefore } from "./round.ts";
import { startTestbed, type Testbed } from "./testbed.ts";

const MAX_WORKERS = 3;

/** This one has no random edits, which could rightly have every rm of a run refused. */
const UNDISTURBED = ["spawn", "pull", "rm"];

/** Each is a few commands for one instance. A run plays them all, in a random order, with random edits between. */
const EPISODES = [
	["spawn", "pull", "pull-undo", "pull-again", "rm"],
	["spawn", "pull-branch", "rm"],
	["clone", "pull"],
	["move", "pull"],
	["pull"],
	["pull", "pull-again"],
	["pull", "pull-undo"],
	["pull", "rm"],
	["pull-branch", "pull-branch", "pull-undo"],
	["rm"],
	UNDISTURBED,
];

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
		...Object.keys(COMMANDS),
		...Object.keys(EDIT_CARDS),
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

/** Cards, unlike dice, are sure to give every kind in the end. */
const draw = <Card>(cards: Card[], dice: Dice): Card => cards.splice(Math.floor(dice.between(0, cards.length)), 1)[0];

/** One seeded run, which throws at the first command that breaks a promise. `skipped` names steps and checks to omit. */
export async function run(seed: string, skipped: Set<string>, count: (kind: string) => void): Promise<string[]> {
	const testbed = await startTestbed();
	const ledger = new Ledger(testbed.laptop.project);
	const { user } = ledger;
	makeCheckout(ledger);
	const edits: string[] = [];
	let roundCount = 0;

	/** Some edits, and then `command`. Only a few follow a pull, or nearly every rm would be refused. */
	async function play(
		command: string,
		worker: Worker | undefined,
		followsPull: boolean,
		isUndisturbed: boolean,
	): Promise<void> {
		// Each round has dice of its own, so that a kill which lands elsewhere in a replay changes as little as it can.
		const dice = new Dice(`${seed}/${roundCount++}`);
		const kill = skipped.has("kill") ? undefined : planKill(testbed, dice, command, worker);
		function act(kind: string, writer: Writer, tree = writer.trees[0]) {
			if (skipped.has(kind)) return;
			edit(kind, { ledger, dice, writer, tree });
			count(kind);
		}

		const editCount = followsPull ? dice.between(-1, 1.5) : dice.between(1, 6);
		for (let left = isUndisturbed ? 0 : editCount; left > 0; left--) {
			if (edits.length === 0) edits.push(...Object.entries(EDIT_CARDS).flatMap(([kind, n]) => Array(n).fill(kind)));
			const writer = dice.pick([user, user, worker, worker, dice.pick(ledger.workers)]) ?? user;
			act(draw(edits, dice), writer, dice.chance(0.2) ? dice.pick(writer.trees) : undefined);
		}
		if (followsPull && !isUndisturbed && command !== "pull-undo" && dice.chance(0.4)) act("discard", user);
		if (kill?.watching === "checkout" && command !== "pull-undo") act("edit-many", worker);
		else if (command === "pull" || command === "pull-branch") act(dice.pick(["edit", "add"]), worker);

		await COMMANDS[command]({ testbed, ledger, dice, kill, count, before: surveyBefore(ledger) }, worker);
		const broken = ledger.violations.filter(({ check }) => !skipped.has(check));
		if (broken.length > 0) throw new Error(broken.map(({ check, detail }) => `${check}: ${detail}`).join("\n"));
	}

	async function playEpisode(commands: string[], dice: Dice): Promise<void> {
		const fit = ledger.workers.filter(({ conflicts }) => !conflicts);
		let worker = dice.pick(commands.includes("pull") && dice.chance(0.9) ? fit : ledger.workers);
		let followsPull = false;
		for (const command of worker || commands[0] === "spawn" ? commands : ["spawn", ...commands]) {
			if (skipped.has(command)) continue;
			const known = [...ledger.workers];
			await play(command, worker, followsPull, commands === UNDISTURBED);
			followsPull = command.startsWith("pull");
			worker = ledger.workers.find((one) => !known.includes(one)) ?? worker;
			if (!ledger.workers.includes(worker)) return;
		}
	}

	/** The workspace of an instance that is set aside stays, and its lines are still owed. */
	async function setOneAside(): Promise<void> {
		const worker = ledger.workers.find(({ conflicts }) => conflicts) ?? ledger.workers[0];
		ledger.workers = ledger.workers.filter((other) => other !== worker);
		ledger.steps.push(`stop ${worker.address}`);
		await testbed.laptop.client.stop(worker.address);
	}

	const dealer = new Dice(seed);
	try {
		for (const episodes = [...EPISODES]; episodes.length > 0; ) {
			await playEpisode(draw(episodes, dealer), new Dice(`${seed}/episode/${episodes.length}`));
			while (ledger.workers.length > MAX_WORKERS) await setOneAside();
		}
		return ledger.steps;
	} catch (error) {
		const steps = ledger.steps.join("\n");
		error.message = `${error.message}\n\nReplay with WORK_SAFETY_SEED=${seed}. The steps were:\n${steps}`;
		throw error;
	}
}
