import { globSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseJson } from "../../protocol/lines.ts";
import { isAlive, type ProcessId } from "../../system/process-table.ts";
import { signalProcess } from "../../system/process-tree.ts";
import type { Dice } from "./dice.ts";
import { jobOf, type Ledger } from "./ledger.ts";
import { type Machine, readIfThere, type Testbed } from "./testbed.ts";

const FAULTS = {
	"kill supervisor": 4,
	"kill agent": 3,
	"kill pi": 3,
	"kill radius": 1,
	"pause supervisor": 3,
	"pause agent": 4,
	"pause pi": 4,
	"pause radius": 1,
	"cut link": 5,
	"stall link": 3,
	"damage file": 6,
};
/** Longer than the supervisor waits for a silent link or for a stop. */
const LONG_FAULT_MS = 12_000;
/** How long after a kill the instance may still be ending runs because of it. */
const AFTERMATH_MS = 20_000;
const CATCH_UP_MS = 1_000;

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

/** Injects faults into the testbed's own processes, links and files. */
export class Faults {
	readonly #testbed: Testbed;
	readonly #ledger: Ledger;
	readonly #dice: Dice;
	readonly #healing: Promise<unknown>[] = [];

	constructor(testbed: Testbed, ledger: Ledger, dice: Dice) {
		this.#testbed = testbed;
		this.#ledger = ledger;
		this.#dice = dice;
	}

	/** Resolves when the last fault is over. One that finds nothing to hit does not count. */
	async inject(count: number, meanGapMs: number): Promise<void> {
		const { faults } = this.#ledger;
		while (faults.length < count) {
			const fault = this.#dice.weighted(FAULTS);
			const target = this.#strike(fault, this.#dice.pick(this.#testbed.machines));
			if (!target) continue;
			faults.push({ fault, target, at: Date.now() });
			// Faults come in bursts, with lulls in which a transfer can get far.
			await sleep(-Math.log(1 - this.#dice.between(0, 1)) * meanGapMs * (this.#dice.chance(0.1) ? 5.5 : 0.5));
			await this.#letWorkCatchUp();
		}
		await Promise.all(this.#healing);
	}

	/** On a slow host the fleet would otherwise be down all the time, and have nothing to lose. */
	async #letWorkCatchUp(): Promise<void> {
		const { requests, faults } = this.#ledger;
		const isBehind = () => requests.filter(({ code }) => code === "ok").length < faults.length;
		for (const end = Date.now() + CATCH_UP_MS; isBehind() && Date.now() < end; ) await sleep(50);
	}

	/** Returns what was hit. */
	#strike(fault: keyof typeof FAULTS, machine: Machine): string | undefined {
		const [verb, noun = ""] = fault.split(" ");
		if (verb === "damage") return this.#damage(machine);
		if (noun === "link") {
			const link = machine.sshLink && this.#dice.chance(0.5) ? machine.sshLink : machine.link;
			if (verb === "cut") link.cut();
			else this.#later(link.stall());
			return link === machine.link ? machine.name : `${machine.name} over SSH`;
		}
		const victim = this.#choose(noun, machine);
		if (!victim || !isAlive(victim)) return undefined;
		if (verb === "kill") this.#kill(noun, victim);
		else {
			signalProcess(victim, "SIGSTOP");
			this.#later(() => signalProcess(victim, "SIGCONT"));
		}
		return noun === "radius" ? noun : `${machine.name} ${victim.pid}`;
	}

	#choose(noun: string, machine: Machine): ProcessId | undefined {
		if (noun === "radius") return this.#testbed.radius;
		if (noun === "supervisor") return this.#testbed.supervisorOf(machine);
		const all = this.#testbed.processes();
		const agent = this.#dice.pick(all.filter(({ command }) => command.includes(`instance-agent ${machine.stateDir}`)));
		return noun === "agent" ? agent : all.find(({ parentPid }) => parentPid === agent?.pid);
	}

	#kill(noun: string, victim: ProcessId): void {
		signalProcess(victim, "SIGKILL");
		if (noun === "supervisor") this.#ledger.supervisors.ended.add(`${victim.pid}_${victim.started}`);
		else if (noun === "radius") {
			this.#testbed.radius = undefined;
			this.#healing.push(sleep(this.#dice.between(0, 500)).then(() => this.#testbed.startRadius()));
		} else {
			const seen = this.#ledger.sightings().findLast(({ pid, agentPid }) => [pid, agentPid].includes(victim.pid));
			this.#ledger.disruptions.push({
				job: jobOf(seen?.label) ?? seen?.label,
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

	#later(heal: () => void): void {
		this.#healing.push(sleep(this.#dice.chance(0.02) ? LONG_FAULT_MS : this.#dice.between(50, 1_500)).then(heal));
	}
}
