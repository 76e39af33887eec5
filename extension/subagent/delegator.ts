import { existsSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";
import {
	type AgentToolResult,
	type AgentToolUpdateCallback,
	type ExtensionAPI,
	type ExtensionContext,
	getAgentDir,
	getPackageDir,
	VERSION,
} from "@earendil-works/pi-coding-agent";
import { definedVariables } from "../../pi/environment.ts";
import { locatePi, type PiProgram } from "../../pi/locate.ts";
import { type Catalog, findRoles, type Scope, type Warning } from "../../pi/roles/catalog.ts";
import { registrationsOf } from "../agent-registry.ts";
import { describeFailure } from "../failure.ts";
import { Crew } from "./crew.ts";
import { execute } from "./execute.ts";
import { listAgents, withKnownTools } from "./list.ts";
import { localRunner } from "./local-runner.ts";
import { fullId, Models } from "./models.ts";
import { type Plan, planCall } from "./plan.ts";
import { systemPromptFor } from "./prompts.ts";
import { type CallReport, isFailure, summarize, type TaskReport, tally } from "./report.ts";
import { readSettings, type Settings } from "./settings.ts";
import { Slots } from "./slots.ts";
import type { Call, Listing } from "./tools.ts";
import { explainDenial, Trust } from "./trust.ts";

const UPDATE_EVERY_MS = 100;

type Result = AgentToolResult<CallReport>;

/** One Pi session's delegation: what its calls share, and what ends with it. */
export class Delegator {
	readonly #pi: ExtensionAPI;
	readonly #program: PiProgram;
	readonly #trust: Trust;
	readonly #slots = new Slots();
	readonly #session = new AbortController();
	readonly #calls = new Set<Promise<unknown>>();
	#crew: Crew | undefined;
	/** The most children that the calls now streaming have been warmed for. */
	#expected = 0;

	static async create(pi: ExtensionAPI, piDecidedToTrust: boolean): Promise<Delegator> {
		return new Delegator(pi, await runningPi(), new Trust(piDecidedToTrust));
	}

	private constructor(pi: ExtensionAPI, program: PiProgram, trust: Trust) {
		this.#pi = pi;
		this.#program = program;
		this.#trust = trust;
	}

	/** Parks processes for calls that the model is still writing. They load nothing of the project's. */
	warm(expected: number, ctx: ExtensionContext): void {
		if (expected <= this.#expected || ctx.isIdle() || this.#session.signal.aborted) return;
		const isFirst = this.#expected === 0;
		this.#expected = expected;
		this.#crew ??= new Crew(this.#program);
		this.#crew.warm(Math.min(expected, this.#settings(ctx).maxConcurrency), ctx.model?.api);
		// The parsers are several times slower on their first run, which is better spent now than during the call.
		if (isFirst) this.#catalog("user", ctx);
	}

	/** Lets go of spare processes and the guard, unless a call is running. */
	async rest(): Promise<void> {
		if (this.#calls.size > 0) return;
		const crew = this.#crew;
		this.#crew = undefined;
		this.#expected = 0;
		await crew?.disband();
	}

	async close(): Promise<void> {
		this.#session.abort(new Error("The session ended."));
		await Promise.allSettled(this.#calls);
		await this.rest();
	}

	list({ agentScope, includeModels }: Listing, ctx: ExtensionContext): AgentToolResult<unknown> {
		const settings = this.#settings(ctx);
		const { roles, warnings } = this.#catalog(agentScope, ctx);
		const models = includeModels ? new Models(ctx, settings.allowedModels).usable.map(fullId) : undefined;
		return listAgents({ roles, warnings: [...settings.warnings, ...warnings] }, models);
	}

	async run(call: Call, ctx: ExtensionContext, abort?: AbortSignal, onUpdate?: AgentToolUpdateCallback<CallReport>) {
		const signal = AbortSignal.any([this.#session.signal, ...(abort ? [abort] : [])]);
		const running = this.#run(call, ctx, signal, onUpdate);
		this.#calls.add(running);
		try {
			return await running;
		} catch (error) {
			throw new Error(describeFailure(error));
		} finally {
			this.#calls.delete(running);
			// A call that came from a program, not from the model, has no turn to end.
			if (this.#expected === 0) await this.rest();
		}
	}

	async #run(call: Call, ctx: ExtensionContext, signal: AbortSignal, onUpdate?: (result: Result) => void) {
		const settings = this.#settings(ctx);
		const catalog = this.#catalog(call.agentScope, ctx);
		const models = new Models(ctx, settings.allowedModels);
		const plan = planCall(call, { catalog, models, cwd: ctx.cwd, parentThinking: this.#pi.getThinkingLevel() });
		const extensions = settings.childExtensions().flatMap((file) => ["-e", file]);

		const mayAsk = settings.confirmProjectAgents && call.confirmProjectAgents !== false;
		const roles = plan.tasks.map(({ role }) => role);
		const trust = await this.#trust.decide(roles, mayAsk, ctx, signal);
		const warnings = [...settings.warnings, ...warningsAbout(plan, catalog)];
		const reportOf = (results: TaskReport[]): CallReport => ({ version: 1, mode: plan.mode, results, trust, warnings });
		const denied = trust.find(({ allowed }) => !allowed);
		if (denied) return resultOf(explainDenial(denied), reportOf([]), true);

		this.#slots.resize(settings.maxConcurrency);
		this.#crew ??= new Crew(this.#program);
		const crew = this.#crew;
		const limit = timeLimit(settings.timeoutSeconds);
		let nextUpdate: NodeJS.Timeout | undefined;
		const results = await execute(plan, {
			slots: this.#slots,
			runTask: localRunner(crew, (id) => models.usable.find((model) => fullId(model) === id)?.api),
			specFor: ({ role, cwd, model, thinking }) => ({
				...{ role, cwd, model, thinking, prompt: systemPromptFor(role), contract: role.contract },
				localArguments: [...this.#trust.childArguments(cwd, ctx), ...extensions],
			}),
			appendUsage: (record) => this.#pi.appendUsage(record),
			onChange(sofar) {
				nextUpdate ??= setTimeout(() => {
					nextUpdate = undefined;
					onUpdate?.(resultOf(tally(sofar), structuredClone(reportOf(sofar)), false));
				}, UPDATE_EVERY_MS);
			},
			signal: AbortSignal.any([signal, limit.signal]),
		});
		clearTimeout(nextUpdate);
		limit.clear();
		await crew.settled();
		const report = reportOf(results);
		return resultOf(summarize(report), report, isFailure(report));
	}

	#settings(ctx: ExtensionContext): Settings {
		return readSettings(getAgentDir(), ctx.cwd, (root) => this.#trust.coversSettings(root, ctx));
	}

	#catalog(scope: Scope | undefined, ctx: ExtensionContext): Catalog {
		const packages = [...registrationsOf(ctx.sessionManager).values()];
		const catalog = findRoles({ cwd: ctx.cwd, agentDir: getAgentDir(), scope: scope ?? "user", packages });
		const tools = this.#pi.getAllTools().map(({ name }) => name);
		return withKnownTools(catalog, tools);
	}
}

const resultOf = (text: string, details: CallReport, isError: boolean): Result => ({
	content: [{ type: "text", text }],
	details,
	isError,
});

/** Those about the agents in use, and about a broken file that was probably meant to replace one. */
const warningsAbout = ({ tasks }: Plan, { warnings }: Catalog): Warning[] =>
	warnings.filter(({ file }) => tasks.some(({ role }) => file === role.file || basename(file, ".md") === role.name));

function timeLimit(seconds: number): { signal: AbortSignal; clear(): void } {
	const limit = new AbortController();
	const reason = new Error(`The call reached its time limit of ${seconds} s (piSubagents.timeoutSeconds).`);
	const timer = seconds > 0 ? setTimeout(() => limit.abort(reason), seconds * 1000) : undefined;
	return { signal: limit.signal, clear: () => clearTimeout(timer) };
}

/** Children run the Pi that we are in. `process.argv[1]` would be the host's script where Pi is used as a library. */
async function runningPi(): Promise<PiProgram> {
	const candidates = [join(getPackageDir(), "dist/bundle/cli.js"), join(getPackageDir(), "pi")];
	const path = candidates.find((candidate) => existsSync(candidate));
	return path ? { path: realpathSync(path), version: VERSION } : locatePi(definedVariables(process.env));
}
