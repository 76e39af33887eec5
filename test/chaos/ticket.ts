import { existsSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import type { Instance, Outcome } from "../../client/index.ts";
import { FleetError } from "../../protocol/errors.ts";
import { type CheckoutState, type Layer, lineOf, readState } from "./checkout-state.ts";
import type { Ledger } from "./ledger.ts";
import { CHECKED_SUBJECT, commitOnly, hasSubmodule, LAND_CHECK, PULLED_BRANCH, VETO } from "./origin.ts";
import { editCommand, filesOfEdit, kindOf, repairCheck } from "./script.ts";
import { job, nextNumber, type User } from "./user.ts";
import { type PlannedChange, watchChange } from "./watch-change.ts";

const EVERY_LAYER: Layer[] = ["file", "index", "head"];

export type TicketScene = {
	ledger: Ledger;
	/** Who makes the next request. */
	user(): User;
	/** Runs a request that writes into `root`. The faults may aim at that write, and a sabotage may follow it. */
	writing<T>(root: string, request: () => Promise<T>): Promise<T>;
};

/**
 * One instance with an origin of its own, driven one step at a time. Nothing else writes in that origin, so the ticket
 * knows exactly what each step should change. Each step returns whether the ticket can go on.
 */
export class Ticket {
	instance: Instance;
	readonly origin: string;
	readonly #scene: TicketScene;
	readonly #doubtful: string[] = [];

	constructor(scene: TicketScene, origin: string, instance: Instance) {
		this.#scene = scene;
		this.origin = origin;
		this.instance = instance;
	}

	get edits(): string[] {
		return this.#scene.ledger.edits.filter((edit) => edit.job === job(this.instance)).map(({ token }) => token);
	}

	async editByPrompt(): Promise<boolean> {
		const { token, outcome, error } = await this.#scene.user().prompt(this.instance, "edit");
		if (error === "not_running") await this.#scene.user().resume(this.instance);
		return this.#noteEdit(token, outcome?.kind === "answered");
	}

	async editByExec(): Promise<boolean> {
		const [user, token] = [this.#scene.user(), `exec-${nextNumber()}`];
		const exec = (address: string) => user.client.exec(address, ["sh", "-c", editCommand(token)]);
		return this.#noteEdit(token, (await user.askOf(this.instance, "exec", exec))?.exitCode === 0);
	}

	async editByShell(): Promise<boolean> {
		const [user, token] = [this.#scene.user(), `shell-${nextNumber()}`];
		const terminal = { input: Readable.from([`${editCommand(token)}; exit\n`]), output: new PassThrough().resume() };
		const shell = (address: string) => user.client.shell(address, terminal);
		return this.#noteEdit(token, (await user.askOf(this.instance, "shell", shell))?.exitCode === 0);
	}

	async move(to: string): Promise<boolean> {
		const moved = await this.#scene.user().move(this.instance, to, false);
		this.instance = moved ?? this.instance;
		return moved !== undefined;
	}

	async pull(): Promise<boolean> {
		return Boolean(await this.#pull(3));
	}

	/** A second attempt at either step could leave the undo to take back another pull, so each is made once. */
	async pullAndUndo(): Promise<boolean> {
		const before = await this.#pull(1);
		if (!before) return false;
		const { ledger } = this.#scene;
		const isAtHome = (token: string) => before.has(lineOf("file", `${token}.txt`, `${token}\n`));
		const pulled = this.edits.filter((token) => !isAtHome(token));
		if (pulled.length === 0) return true;
		// `gc` may remove a workspace whose work is pulled, just before the undo takes that work away again.
		for (const token of pulled) ledger.givenUp.add(token);
		const user = this.#scene.user();
		const undo = () => user.askOf(this.instance, "pull --undo", (address) => user.client.pull(address, { undo: true }));
		return Boolean(await this.#change("pull --undo", undo, { after: () => before, attempts: 1 }));
	}

	/** The work must reach a branch of its own, and leave the files, the index and HEAD as they are. */
	async pullToBranch(): Promise<boolean> {
		if (!this.#newEdit()) return true;
		const [user, action] = [this.#scene.user(), "pull --branch"];
		const pull = () =>
			user.askOf(this.instance, action, (address) => user.client.pull(address, { branch: PULLED_BRANCH }));
		return Boolean(
			await this.#change(action, pull, { layers: [...EVERY_LAYER, "branch"], after: this.#withWork(["branch"]) }),
		);
	}

	async land(check?: string): Promise<boolean> {
		const after = this.#withWork(EVERY_LAYER);
		return Boolean(await this.#change("land", () => this.#land("land", check), { after }));
	}

	/** The check fails until the instance has made one more edit, which the landing has to ask for. */
	async landWithRepair(): Promise<boolean> {
		// With nothing new to land, no check would run.
		if (!this.#newEdit()) return this.land();
		const token = `repair-${nextNumber()}`;
		const land = () => this.#land("land --fix", `${LAND_CHECK}; ${repairCheck(token)}`, { fix: true });
		const landed = Boolean(await this.#change("land --fix", land, { after: this.#withWork(EVERY_LAYER, token) }));
		return this.#noteEdit(token, landed) && landed;
	}

	/** One more edit, which the supervisor is to land by itself. A second attempt would be another prompt. */
	async editAndLandUnattended(): Promise<boolean> {
		const [user, token, action] = [this.#scene.user(), `edit-${nextNumber()}`, "planned landing"];
		const plan = (instance: string) =>
			user.client.landWhenAnswered({ instance, commandId: token }, { until: LAND_CHECK, trust: true }).then(() => true);
		const request = async () => {
			let isPlanned: boolean | undefined;
			const { outcome } = await user.send(this.instance, token, async () => {
				isPlanned = await user.askOf(this.instance, "plan a landing", plan, () => []);
			});
			this.#noteEdit(token, outcome?.kind === "answered");
			if (!isPlanned || outcome?.kind !== "answered") return undefined;
			const hasLanded = (waited?: { instance: Instance; outcome?: Outcome }) =>
				waited?.outcome?.kind === "answered" && !waited.instance.failures?.some(({ task }) => task === "land");
			const wait = (address: string) => user.client.wait(address);
			return (
				hasLanded(await user.askOf(this.instance, action, wait, (waited) => (hasLanded(waited) ? [action] : []))) ||
				undefined
			);
		};
		user.noteCollectable(this.instance);
		return Boolean(await this.#change(action, request, { after: this.#withWork(EVERY_LAYER, token), attempts: 1 }));
	}

	/** The user commits a veto of the latest edit, so that a landing must change nothing, and then lifts the veto. */
	async landPastVeto(check = LAND_CHECK): Promise<boolean> {
		const name = this.#newEdit();
		if (!name) return true;
		commitOnly(this.origin, name + VETO, "");
		const land = () => this.#land("land past a veto", check);
		await this.#change("land past a veto", land, { after: (before) => before, attempts: 1 });
		// A landing that ended in doubt may be under way, and would pass once the veto is gone.
		const { code } = this.#scene.ledger.requests.findLast(({ about }) => about === this.instance.label) ?? {};
		if (code !== "check_failed") return false;
		this.#scene.ledger.completed.push({ operation: "land refused by its check" });
		commitOnly(this.origin, name + VETO, null);
		return true;
	}

	/** The user commits a file. The workspace must gain the branch's files, in its own and in its HEAD. */
	async sync(): Promise<boolean> {
		commitOnly(this.origin, `news-${nextNumber()}.md`, "News.\n");
		const onBranch = [...readState(this.origin, ["head"])];
		const news = onBranch.filter((line) => line.includes(" news-")).map((line) => line.replace(/^head/, "file"));
		const user = this.#scene.user();
		const sync = () => user.askOf(this.instance, "sync", (address) => user.client.sync(address));
		const after = (before: CheckoutState) => before.union(new Set([...onBranch, ...news]));
		const mayBeGone = () => !this.isThere();
		return Boolean(
			await this.#change("sync", sync, { root: this.instance.cwd, layers: ["file", "head"], after, mayBeGone }),
		);
	}

	async handOff(): Promise<boolean> {
		// Without an answered prompt there may be no conversation to hand off.
		if (!this.edits.some((token) => kindOf(token) === "edit")) return true;
		const user = this.#scene.user();
		const { outcome } = await user.prompt(this.instance, "handoff");
		const now = await user.askOf(
			this.instance,
			"status",
			(address) => user.client.status(address),
			() => [],
		);
		if (now) this.#scene.ledger.noteInstance(now);
		return outcome?.kind === "answered" && now !== undefined;
	}

	/** Brings this candidate of a try home, which removes `others`. */
	async keep(others: Ticket[], land: boolean): Promise<boolean> {
		const [{ ledger }, user] = [this.#scene, this.#scene.user()];
		for (const other of others) {
			ledger.removals.add(job(other.instance));
			for (const token of other.edits) ledger.givenUp.add(token);
		}
		user.noteCollectable(this.instance);
		const keep = () => user.askOf(this.instance, "keep", (address) => user.client.keep(address, { land, trust: true }));
		return Boolean(await this.#change("keep", keep, { after: this.#withWork(land ? EVERY_LAYER : ["file"]) }));
	}

	/** Asks to remove work that is not at home. If that is refused, as it must be, the user insists. */
	async abandon(): Promise<boolean> {
		if (await this.#scene.user().remove(this.instance)) return false;
		const { ledger } = this.#scene;
		const { code } = ledger.requests.findLast(({ about }) => about === this.instance.label) ?? {};
		if (code !== "unpulled_work") return false;
		ledger.completed.push({ operation: "rm refused for its work" });
		for (const token of this.edits) ledger.givenUp.add(token);
		await this.#scene.user().remove(this.instance, { force: true });
		return false;
	}

	/** `gc` may remove the instance at any time after its first landing. */
	isThere(): boolean {
		return existsSync(join(this.instance.cwd, ".git/HEAD"));
	}

	/** The first file of the latest edit, unless that is at home already. */
	#newEdit(): string | undefined {
		const [name] = this.edits.slice(-1).flatMap(filesOfEdit);
		return name && !existsSync(join(this.origin, name)) ? name : undefined;
	}

	#noteEdit(token: string, isAcknowledged: boolean): boolean {
		if (isAcknowledged) this.#scene.ledger.edits.push({ job: job(this.instance), token });
		else this.#doubtful.push(token);
		return this.isThere();
	}

	#withWork(layers: Layer[], ...coming: string[]) {
		const linesOf = (token: string) =>
			layers.flatMap((layer) => filesOfEdit(token).map((path) => lineOf(layer, path, `${token}\n`)));
		return (before: CheckoutState) => before.union(new Set([...this.edits, ...coming].flatMap(linesOf)));
	}

	#pull(attempts: number) {
		const pull = () => this.#scene.user().pull(this.instance);
		return this.#change("pull", pull, { after: this.#withWork(["file"]), attempts });
	}

	#land(action: string, check: string | undefined, { fix = false } = {}) {
		const user = this.#scene.user();
		user.noteCollectable(this.instance);
		async function land(address: string) {
			const [landing] = await user.client.land(address, { check, fix, message: check && CHECKED_SUBJECT, trust: true });
			if (landing?.status === "failed") throw FleetError.fromFailure(landing.error);
			return landing;
		}
		const operations = ["land", ...(fix ? [action] : check ? ["land with a check"] : [])];
		if (hasSubmodule(this.origin)) operations.push("land with a submodule");
		return user.askOf(this.instance, action, land, (landing) => (landing?.status === "landed" ? operations : []));
	}

	#change(
		action: string,
		request: () => Promise<unknown>,
		plan: Pick<PlannedChange, "after"> & Partial<PlannedChange>,
	) {
		const { ledger, writing } = this.#scene;
		const { root = this.origin } = plan;
		const defaults = { root, layers: EVERY_LAYER, attempts: 3, doubtful: this.#doubtful };
		return watchChange(ledger, {
			...defaults,
			...plan,
			action,
			job: job(this.instance),
			request: () => writing(root, request),
		});
	}
}
