import { existsSync, globSync, watch, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseJson } from "../../protocol/lines.ts";
import { isAlive, type ProcessId } from "../../system/process-table.ts";
import { signalProcess } from "../../system/process-tree.ts";
import { countOf } from "./counts.ts";
import type { Dice } from "./dice.ts";
import { jobOf, type Ledger } from "./ledger.ts";
import { LAND_CHECK } from "./origin.ts";
import { type Machine, readIfThere, type Testbed } from "./testbed.ts";

/**
 * A kill costs a second of CPU, and a kill or a cut sends each transfer that it meets back to its start. If they came
 * as often as the other faults, few transfers would ever end. A git or a check is seldom there to be hit.
 */
const FAULTS = {
	"kill supervisor": 4,
	"kill agent": 6,
	"kill pi": 6,
	"kill radius": 1,
	"kill git": 10,
	"kill check": 100,
	"pause supervisor": 50,
	"pause agent": 70,
	"pause pi": 70,
	"pause git": 100,
	"pause radius": 12,
	"cut link": 10,
	"stall link": 55,
	"damage file": 90,
};
/** Longer than the supervisor waits for a silent link or for a stop. */
const LONG_FAULT_MS = 12_000;
const LONG_FAULT_SHARE = 0.004;
/** The share of a ticket's writes into a checkout during which that machine's supervisor is killed. */
const STRUCK_WRITE_SHARE = 0.12;
/** How long after a kill the instance may still be ending runs because of it. */
const AFTERMATH_MS = 20_000;
const CATCH_UP_MS = 2_000;

const DAMAGEABLE = [
	"instances.json",
	"instances/*/record.json",
	"instances/*/progress.json",
	"instances/*/{outcomes,queue}/*.json",
	"{machine,notified,machines/*}.json",
];
const DAMAGES = [
	(text: string) => text.slice(0, text.length / 2),
	() => "",
	(text: string) => "\0".repeat(text.length),
];

const isWhole = (file: string) => parseJson(readIfThere(file) ?? "") !== undefined;

/** A record is kept twice, and nothing promises to survive the loss of both. */
function hasSpareCopy(file: string, { stateDir }: Machine): boolean {
	const index = join(stateDir, "instances.json");
	if (file === index) return globSync(join(stateDir, "instances/*/record.json")).every(isWhole);
	return (
		basename(file) !== "record.json" || (isWhole(index) && readIfThere(index)?.includes(basename(join(file, ".."))))
	);
}

/** `due` is how many times each of some operations should have completed by the last fault. */
export type FaultPlan = { faults: number; gapMs: number; due: Record<string, number> };

type Victim = ProcessId & { agentPid?: number };

const isPaused = ({ pid }: ProcessId) => /\) T /.test(readIfThere(`/proc/${pid}/stat`) ?? "");

/** Injects faults into the testbed's own processes, links and files. */
export class Faults {
	readonly #testbed: Testbed;
	readonly #ledger: Ledger;
	readonly #dice: Dice;
	readonly #plan: FaultPlan;
	readonly #healing: Promise<unknown>[] = [];

	constructor(testbed: Testbed, ledger: Ledger, dice: Dice, plan: FaultPlan) {
		this.#testbed = testbed;
		this.#ledger = ledger;
		this.#dice = dice;
		this.#plan = plan;
	}

	/** Resolves when the last fault is over. One that finds nothing to hit does not count. */
	async inject(): Promise<void> {
		const { faults } = this.#ledger;
		while (faults.length < this.#plan.faults) {
			const [fault, machine] = [this.#dice.weighted(FAULTS), this.#dice.pick(this.#testbed.machines)];
			const target = this.#strike(fault, machine);
			if (!target) continue;
			faults.push({ fault, machine: target === "radius" ? undefined : machine.name, target, at: Date.now() });
			// Faults come in bursts, with lulls in which a transfer can get far.
			await sleep(-Math.log(1 - this.#dice.between(0, 1)) * this.#plan.gapMs * (this.#dice.chance(0.1) ? 5.5 : 0.5));
			await this.#letWorkCatchUp();
		}
		await Promise.all(this.#healing);
	}

	/** Runs a request that writes into `root`. Now and then it kills the writing supervisor as the first file changes. */
	async aimAtWrite<T>(root: string, machine: Machine, request: () => Promise<T>): Promise<T> {
		if (!existsSync(root) || !this.#dice.chance(STRUCK_WRITE_SHARE)) return request();
		const { faults } = this.#ledger;
		const watcher = watch(root, (_event, name) => {
			const victim = this.#testbed.supervisorOf(machine);
			if (name === ".git" || !victim || !isAlive(victim) || faults.length >= this.#plan.faults) return;
			watcher.close();
			this.#kill("supervisor", victim);
			faults.push({ fault: "kill supervisor as it writes", machine: machine.name, target: root, at: Date.now() });
		});
		return request().finally(() => watcher.close());
	}

	/** On a slow host the fleet would otherwise be down all the time, and complete too little to be checked. */
	async #letWorkCatchUp(): Promise<void> {
		const { completed, faults } = this.#ledger;
		// Everything is due a little before the end, so that the last faults can still wait for it.
		const share = Math.min(1, faults.length / (0.93 * this.#plan.faults));
		const lags = ([operation, due]: [string, number]) => countOf(operation, completed) < Math.floor(due * share);
		const isBehind = () => Object.entries(this.#plan.due).some(lags) || 4 * completed.length < faults.length;
		for (const end = Date.now() + CATCH_UP_MS; isBehind() && Date.now() < end; ) await sleep(50);
	}

	/** Returns what was hit. */
	#strike(fault: keyof typeof FAULTS, machine: Machine): string | undefined {
		const [verb, noun = ""] = fault.split(" ");
		if (verb === "damage") return this.#damage(machine);
		if (noun === "link") {
			const link = machine.sshLink && this.#dice.chance(0.5) ? machine.sshLink : machine.link;
			if (!link.isInUse()) return undefined;
			if (verb === "cut") link.cut();
			else this.#later(link.stall());
			return link === machine.link ? machine.name : `${machine.name} over SSH`;
		}
		const victim = this.#choose(noun, machine);
		if (!victim || !isAlive(victim) || (verb === "pause" && isPaused(victim))) return undefined;
		if (verb === "kill") this.#kill(noun, victim);
		else {
			signalProcess(victim, "SIGSTOP");
			this.#later(() => signalProcess(victim, "SIGCONT"));
		}
		return noun === "radius" ? noun : `${machine.name} ${victim.pid}`;
	}

	#choose(noun: string, machine: Machine): Victim | undefined {
		if (noun === "radius") return this.#testbed.radius;
		if (noun === "supervisor") return this.#testbed.supervisorOf(machine);
		if (noun === "git" || noun === "check") {
			const isWanted = (command: string) =>
				noun === "git" ? /^(\S*\/)?git /.test(command) : command.includes(LAND_CHECK);
			return this.#dice.pick(
				this.#testbed.descendantsOf(this.#testbed.supervisorOf(machine)).filter(({ command }) => isWanted(command)),
			);
		}
		const all = this.#testbed.processes();
		const agent = this.#dice.pick(all.filter(({ command }) => command.includes(`instance-agent ${machine.stateDir}`)));
		// Below an agent are its Pi or the runner of its sandbox, and further down a confined Pi and the subagents.
		const pis = this.#testbed.descendantsOf(agent).filter(({ command }, at) => at === 0 || command.trim() === "pi");
		const victim = noun === "agent" ? agent : this.#dice.pick(pis);
		return victim && { ...victim, agentPid: agent.pid };
	}

	#kill(noun: string, victim: Victim): void {
		signalProcess(victim, "SIGKILL");
		if (noun === "supervisor") this.#ledger.supervisors.ended.add(`${victim.pid}_${victim.started}`);
		else if (noun === "radius") {
			this.#testbed.radius = undefined;
			this.#healing.push(sleep(this.#dice.between(0, 500)).then(() => this.#testbed.startRadius()));
		} else if (victim.agentPid) {
			const seen = this.#ledger.sightings().findLast(({ agentPid }) => agentPid === victim.agentPid);
			const label = seen?.label ?? this.#ledger.agents.get(victim.agentPid);
			this.#ledger.disruptions.push({
				job: jobOf(label) ?? label,
				from: Date.now(),
				to: Date.now() + AFTERMATH_MS,
			});
		}
	}

	#damage(machine: Machine): string | undefined {
		const file = this.#dice.pick(globSync(join(machine.stateDir, this.#dice.pick(DAMAGEABLE))));
		const text = file && hasSpareCopy(file, machine) && readIfThere(file);
		if (!text) return undefined;
		try {
			writeFileSync(file, this.#dice.pick(DAMAGES)(text));
		} catch {
			// Its instance has just been removed.
			return undefined;
		}
		this.#ledger.damaged.push(file);
		return file;
	}

	/** Most faults last from 20 ms to 1.5 s, and the short ones are the more common. */
	#later(heal: () => void): void {
		const ms = this.#dice.chance(LONG_FAULT_SHARE) ? LONG_FAULT_MS : 20 * 75 ** this.#dice.between(0, 1);
		this.#healing.push(sleep(ms).then(heal));
	}
}
