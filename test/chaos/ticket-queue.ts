import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isAhead } from "./counts.ts";
import type { Dice } from "./dice.ts";
import type { FleetView } from "./fleet-view.ts";
import { LAND_CHECK, makeOrigin } from "./origin.ts";
import { candidateEdit } from "./script.ts";
import { extraSpawnOptions } from "./spawn-options.ts";
import type { Testbed } from "./testbed.ts";
import { Ticket, type TicketScene } from "./ticket.ts";
import { download, putAndGet } from "./ticket-copies.ts";
import { job, nextNumber, type User } from "./user.ts";

const LANDINGS_PER_TICKET = 7;
const TICKETS_PER_TRY = 3;
/** What happens between an edit and its landing. */
const DETOURS = { none: 9, pull: 4, undo: 2, branch: 2, sync: 2, move: 1, veto: 2, copy: 2, download: 2 };
const EDITS = { prompt: 6, exec: 2, shell: 2 };
const LANDINGS = { plain: 9, checked: 7, repaired: 2, unattended: 2 };
const SUBMODULE_SHARE = 0.15;
const ENDINGS = { rm: 2, abandon: 2, "leave to gc": 1 };

/** `owner` sits at the machine that has the origins. */
export type QueueScene = TicketScene & { testbed: Testbed; view: FleetView; owner: User; dice: Dice };

/** Works through one ticket or try after another, until `signal` aborts. */
export async function workOnTickets(scene: QueueScene, signal: AbortSignal): Promise<void> {
	for (let turn = Math.floor(scene.dice.between(0, TICKETS_PER_TRY + 1)); !signal.aborted; turn++) {
		const origin = makeOrigin(join(scene.testbed.dir, "origins", String(nextNumber())), {
			withSubmodule: scene.dice.chance(SUBMODULE_SHARE),
		});
		await (turn % (TICKETS_PER_TRY + 1) === 0 ? tryAndKeep(scene, origin) : workOnTicket(scene, origin, signal));
		for (const [name, known] of scene.ledger.jobs) if (known.origin === origin) scene.view.finished.add(name);
	}
}

async function workOnTicket(scene: QueueScene, origin: string, signal: AbortSignal): Promise<unknown> {
	const { dice, testbed, owner } = scene;
	const options = { ...extraSpawnOptions(dice), ticketOrigin: origin };
	const instance = await owner.spawn(dice.pick(testbed.machines).name, options);
	if (!instance) return;
	const ticket = new Ticket(scene, origin, instance);
	const detours: Record<keyof typeof DETOURS, () => Promise<boolean>> = {
		none: async () => true,
		pull: () => ticket.pull(),
		undo: () => ticket.pullAndUndo(),
		branch: () => ticket.pullToBranch(),
		sync: () => ticket.sync(),
		move: () => ticket.move(dice.pick(testbed.machines.filter(({ name }) => name !== ticket.instance.machine)).name),
		veto: () => ticket.landPastVeto(),
		copy: () => putAndGet(scene, ticket, join(testbed.dir, "copies", String(nextNumber()))),
		download: () => download(scene, ticket),
	};
	const edits = {
		prompt: () => ticket.editByPrompt(),
		exec: () => ticket.editByExec(),
		shell: () => ticket.editByShell(),
	};
	const landings = {
		plain: () => ticket.land(),
		checked: () => ticket.land(LAND_CHECK),
		repaired: () => ticket.landWithRepair(),
		unattended: () => ticket.editAndLandUnattended(),
	};
	for (let landed = 0; landed < LANDINGS_PER_TICKET && !signal.aborted; landed++) {
		while (isAhead("land", scene.ledger.completed) && !signal.aborted) await sleep(250);
		const goesOn =
			(await edits[landed === 0 ? "prompt" : dice.weighted(EDITS)]()) &&
			(await detours[dice.weighted(DETOURS)]()) &&
			(await landings[dice.weighted(LANDINGS)]());
		if (!goesOn) return;
	}
	if (dice.chance(0.6) && !(await ticket.handOff())) return;
	const ending = dice.weighted(ENDINGS);
	if (ending === "rm") return scene.user().remove(ticket.instance);
	return ending === "abandon" && (await ticket.editByExec()) && ticket.abandon();
}

async function tryAndKeep(scene: QueueScene, origin: string): Promise<unknown> {
	const { dice, testbed, owner, ledger } = scene;
	const [number, askedAt] = [nextNumber(), Date.now()];
	const machines = [0, 1].map(() => dice.pick(testbed.machines).name);
	const start = () => owner.client.try(`try-${number}`, { label: `t${number}`, count: 2, cwd: origin, machines });
	const candidates = (await owner.ask({ action: "try", about: `t${number}`, on: machines }, start)) ?? [];
	for (const candidate of candidates) {
		ledger.jobs.set(job(candidate), { origin, askedAt, isTicket: true });
		ledger.noteInstance(candidate);
	}
	for (const candidate of candidates) {
		const waited = await owner.askOf(
			candidate,
			"wait",
			(address) => owner.client.wait(address),
			() => [],
		);
		if (waited?.outcome?.kind !== "answered") return;
		ledger.edits.push({ job: job(candidate), token: candidateEdit(candidate.id) });
	}
	const [winner, ...others] = candidates.map((candidate) => new Ticket(scene, origin, candidate));
	return winner?.keep(others, dice.chance(0.5));
}
