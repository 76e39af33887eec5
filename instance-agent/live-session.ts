import { chmodSync, existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import * as z from "zod";
import { ErrorResponse } from "../pi/provider-failure.ts";
import type { Launch } from "../protocol/api/agent.ts";
import { FleetError } from "../protocol/errors.ts";
import { THINKING_LEVELS } from "../protocol/instance.ts";
import { oneLine } from "../protocol/text.ts";
import type { StatePaths } from "../state/paths.ts";
import { claimSession, sessionClaimPath } from "../state/session-claim.ts";
import { addHolder, release } from "../system/claim.ts";
import type { PiProcess } from "./pi-process.ts";

const Model = z.object({
	provider: z.string(),
	id: z.string(),
	contextWindow: z.number().optional(),
	input: z.array(z.string()).optional(),
	cost: z.object({ input: z.number(), output: z.number(), cacheRead: z.number().optional() }).optional(),
});
const PiState = z.object({
	model: Model.nullish(),
	thinkingLevel: z.string().optional(),
	sessionId: z.string(),
	sessionName: z.string().optional(),
});
/** What the guard extension says about the session that Pi has open. */
export const SessionReport = z.object({
	cwd: z.string(),
	sessionId: z.string(),
	sessionFile: z.string(),
	/** Sent only when the session starts. */
	contextTokens: z.number().optional(),
	subscription: z.boolean().optional(),
	/** Sent when the provider has just refused a request. */
	errorResponse: ErrorResponse.optional(),
});

const fullName = ({ provider, id }: z.infer<typeof Model>): string => `${provider}/${id}`;

const usableModels = async (pi: PiProcess) =>
	z.object({ models: z.array(Model) }).parse(await pi.ask({ type: "get_available_models" })).models;

/** The session that Pi has open and the model it uses. Holds the claim that makes Pi the file's only writer. */
export class LiveSession {
	model: z.infer<typeof Model> | undefined;
	#unlistedModel: string | undefined;
	readonly #paths: StatePaths;
	readonly #who: string;
	readonly #facts: Omit<Launch["conversation"], "cost" | "outcome" | "contextPercent">;
	readonly #claims = new Set<string>();
	readonly #sandbox: Launch["sandboxPlan"];
	#piPid: number | undefined;
	#guardedSessionId: string | undefined;

	constructor(paths: StatePaths, { label, conversation, sandboxPlan }: Launch) {
		this.#sandbox = sandboxPlan;
		this.#paths = paths;
		this.#who = `the instance "${label}"`;
		this.#facts = { ...conversation };
		this.claim(conversation.sessionFile);
	}

	get facts() {
		const facts = this.#facts;
		if (!facts.sessionSaved && existsSync(facts.sessionFile)) {
			facts.sessionSaved = true;
			if (dirname(facts.sessionFile) === this.#paths.sessions) chmodSync(facts.sessionFile, 0o600);
		}
		return facts;
	}

	/** False when Pi has opened a session in which the guard extension did not load. */
	get isGuarded(): boolean {
		return this.#guardedSessionId === this.#facts.sessionId;
	}

	get unlisted(): boolean {
		return this.#unlistedModel !== undefined && this.#unlistedModel === this.#facts.model;
	}

	/** If the agent is killed, Pi writes once more on its way out, so the claims must outlast both. */
	shareWith(piPid: number | undefined): void {
		this.#piPid = piPid;
		if (piPid) for (const path of this.#claims) addHolder(path, piPid, this.#who);
	}

	/** Throws if another instance is writing the file. */
	claim(path: string): void {
		const file = resolve(this.#facts.cwd, path.replace(/^~(?=\/)/, homedir()));
		if (!this.#mayWrite(file))
			throw new FleetError("sandboxed", `${oneLine(file)} is not one of this sandbox's sessions.`);
		if (this.#claims.has(sessionClaimPath(this.#paths, file))) return;
		this.#claims.add(claimSession(this.#paths, file, this.#who));
		this.shareWith(this.#piPid);
	}

	/** Takes in the guard's report. Returns whether the session is another than before. */
	opened({ contextTokens: _, errorResponse: __, subscription, ...opened }: z.infer<typeof SessionReport>): boolean {
		// What a sandboxed Pi says decides what is read outside, so it may name only its own files.
		this.#guardedSessionId = this.#mayWrite(opened.sessionFile) ? opened.sessionId : undefined;
		if (!this.#guardedSessionId) return false;
		if (this.#sandbox) opened.cwd = this.#facts.cwd;
		this.#facts.subscription = subscription || undefined;
		const swapped = opened.sessionFile !== this.#facts.sessionFile;
		Object.assign(this.#facts, opened, swapped && { sessionSaved: false, sessionName: undefined });
		this.claim(opened.sessionFile);
		this.releaseOthers();
		return swapped;
	}

	releaseOthers(): void {
		this.#release(sessionClaimPath(this.#paths, this.#facts.sessionFile));
	}

	releaseAll(): void {
		this.#release(undefined);
	}

	/** No event announces a new model, so this follows anything that could have chosen one. */
	async refresh(pi: PiProcess): Promise<void> {
		const { model, thinkingLevel, sessionId, sessionName } = PiState.parse(await pi.ask({ type: "get_state" }));
		// The next start would give a sandbox the key of whichever provider it names.
		if (this.#sandbox && !this.#sandbox.providers.includes(model?.provider ?? "")) return;
		this.model = model ?? undefined;
		Object.assign(this.#facts, {
			sessionId,
			sessionName,
			thinking: thinkingLevel,
			model: model ? fullName(model) : undefined,
		});
	}

	/**
	 * Pi starts without complaint on a provider that it has no key for, and fails at the first prompt.
	 * An id that Pi does not list is accepted, since only the provider knows whether it exists.
	 */
	async requireUsableModel(pi: PiProcess): Promise<void> {
		const wanted = this.#facts.model;
		const [usable] = await Promise.all([usableModels(pi), this.refresh(pi)]);
		if (!usable.some((model) => fullName(model) === this.#facts.model)) this.#unlistedModel = this.#facts.model;
		if (usable.some(({ provider }) => provider === this.model?.provider)) return;
		const name = wanted ?? this.#facts.model;
		const message =
			usable.length === 0 && !wanted ? "Pi has no API key for any model." : `Pi has no API key for the model ${name}.`;
		throw new FleetError("model_unavailable", message);
	}

	/** Pi would leave the images out of the request, and the model would answer without having seen them. */
	requireImageInput(): void {
		if (this.model?.input?.includes("image")) return;
		throw new FleetError("bad_request", `The model ${this.#facts.model} takes no images.`, {
			remedy: "Send the prompt without them, or to an instance on a model that `pi --list-models` marks for images.",
		});
	}

	/** `name` is `provider/id` or an id, with or without a `:level`. A running Pi takes only a model that it lists. */
	async findModel(pi: PiProcess, name: string) {
		const level = THINKING_LEVELS.find((one) => name.endsWith(`:${one}`));
		const id = level ? name.slice(0, -level.length - 1) : name;
		const usable = await usableModels(pi);
		const model =
			[id, `${this.model?.provider}/${id}`].flatMap((full) => usable.filter((one) => fullName(one) === full))[0] ??
			usable.find((one) => one.id === id);
		if (model) return { model, level };
		throw new FleetError("model_unavailable", `Pi lists no usable model with the exact name ${oneLine(name, 200)}.`, {
			remedy:
				"Give it as `pi --list-models` shows it. If it is not there, set its provider's API key or use /login in Pi.",
		});
	}

	/** Returns the model's full name. */
	async switchModel(pi: PiProcess, name: string): Promise<string> {
		const { model, level } = await this.findModel(pi, name);
		if (fullName(model) !== this.#facts.model)
			await pi.ask({ type: "set_model", provider: model.provider, modelId: model.id });
		if (level) await pi.ask({ type: "set_thinking_level", level });
		await this.refresh(pi);
		return fullName(model);
	}

	#mayWrite(file: string): boolean {
		return !this.#sandbox || (file === resolve(file) && dirname(file) === this.#sandbox.sessions);
	}

	#release(except: string | undefined): void {
		for (const path of this.#claims) if (path !== except && this.#claims.delete(path)) release(path);
	}
}
