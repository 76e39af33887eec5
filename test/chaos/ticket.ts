import { hash, randomBytes } from "node:crypto";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Instance } from "../../client/index.ts";
import { FleetError } from "../../protocol/errors.ts";
import { writeFiles } from "../support/git.ts";
import { type CheckoutState, type Layer, lineOf, readState } from "./checkout-state.ts";
import type { Ledger } from "./ledger.ts";
import { CHECKED_SUBJECT, commitOnly, LAND_CHECK, VETO } from "./origin.ts";
import { editCommand, filesOfEdit, kindOf } from "./script.ts";
import { job, nextNumber, type User } from "./user.ts";
import { type PlannedChange, watchChange } from "./watch-change.ts";

const EVERY_LAYER: Layer[] = ["file", "index", "head"];
const COPIED_FILES = ["one.bin", "two.bin", "three.bin"];
const COPIED_BYTES = 300_000;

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

	/** Copies ignored files into the workspace and back. `scratch` is a new folder for the two ends at the user's. */
	async putAndGet(scratch: string): Promise<boolean> {
		const [user, folder] = [this.#scene.user(), `copies/${nextNumber()}`];
		const [sent, there, back] = [join(scratch, "sent"), join(this.instance.cwd, folder), join(scratch, "back")];
		writeFiles(sent, Object.fromEntries(COPIED_FILES.map((name) => [name, randomBytes(COPIED_BYTES)])));
		if (!this.#isThere()) return false;
		writeFiles(this.instance.cwd, { "copies/.keep": "" });
		const succeeded =
			(await this.#copy("put", sent, there, (address) => user.client.put(address, sent, folder), user)) &&
			(await this.#copy("get", sent, back, (address) => user.client.get(address, folder, back), user));
		if (succeeded) for (const dir of [scratch, there]) rmSync(dir, { recursive: true, force: true });
		return this.#isThere();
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

	async land(check?: string): Promise<boolean> {
		const after = this.#withWork(EVERY_LAYER);
		return Boolean(await this.#change("land", () => this.#land("land", check), { after }));
	}

	/** The user commits a veto of the latest edit, so that a landing must change nothing, and then lifts the veto. */
	async landPastVeto(check = LAND_CHECK): Promise<boolean> {
		const name = `${this.edits.at(-1)}.txt`;
		if (existsSync(join(this.origin, name))) return true;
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
		const mayBeGone = () => !this.#isThere();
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
	#isThere(): boolean {
		return existsSync(join(this.instance.cwd, ".git/HEAD"));
	}

	#noteEdit(token: string, isAcknowledged: boolean): boolean {
		if (isAcknowledged) this.#scene.ledger.edits.push({ job: job(this.instance), token });
		else this.#doubtful.push(token);
		return this.#isThere();
	}

	#withWork(layers: Layer[]) {
		const linesOf = (token: string) =>
			layers.flatMap((layer) => filesOfEdit(token).map((path) => lineOf(layer, path, `${token}\n`)));
		return (before: CheckoutState) => before.union(new Set(this.edits.flatMap(linesOf)));
	}

	#pull(attempts: number) {
		const pull = () => this.#scene.user().pull(this.instance);
		return this.#change("pull", pull, { after: this.#withWork(["file"]), attempts });
	}

	#land(action: string, check: string | undefined) {
		const user = this.#scene.user();
		user.noteCollectable(this.instance);
		async function land(address: string) {
			const [landing] = await user.client.land(address, { check, message: check && CHECKED_SUBJECT, trust: true });
			if (landing?.status === "failed") throw FleetError.fromFailure(landing.error);
			return landing;
		}
		const operations = check ? ["land", "land with a check"] : ["land"];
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

	async #copy(action: string, source: string, target: string, copy: (address: string) => Promise<unknown>, user: User) {
		const succeeded = (await this.#scene.writing(target, () => user.askOf(this.instance, action, copy))) !== undefined;
		const digestsIn = (dir: string) =>
			COPIED_FILES.map((name) => join(dir, name)).map((file) =>
				existsSync(file) ? hash("sha1", readFileSync(file)) : undefined,
			);
		const [sent, arrived] = [digestsIn(source) as string[], digestsIn(target)];
		if (this.#isThere()) this.#scene.ledger.copies.push({ about: `${action} to ${target}`, succeeded, sent, arrived });
		return succeeded;
	}
}
