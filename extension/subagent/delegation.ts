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
import { definedVariables, INSTANCE_VARIABLE } from "../../pi/environment.ts";
import { budgetAllowsRequest } from "../../pi/guard-protocol.ts";
import { locatePi, type PiProgram } from "../../pi/locate.ts";
import { packageFile } from "../../pi/package-copy.ts";
import { type Catalog, findRoles, type RoleScope } from "../../pi/roles/catalog.ts";
import type { Warning } from "../../pi/roles/warnings.ts";
import { anySignal } from "../../protocol/condition.ts";
import { SANDBOX_VARIABLE } from "../../system/sandbox/mark.ts";
import { ChildPool } from "../../tasks/child-pool.ts";
import { resolveCheck } from "../../workspace/check/setting.ts";
import { registrationsOf } from "../agent-registry.ts";
import type { Background } from "../background/background.ts";
import { announceStart, childrenOf } from "../background/launch.ts";
import { describeFailure } from "../describe-failure.ts";
import { execute } from "./execute.ts";
import { forkedConversation } from "./forked-context.ts";
import { withinParentTools } from "./inherited-tools.ts";
import type { IsolatedRunner } from "./isolated-runner.ts";
import { listAgents, withKnownTools } from "./list.ts";
import { LocalRunner } from "./local-runner.ts";
import { fullId, Models } from "./models.ts";
import type { Call, Listing } from "./parameters.ts";
import { placeTasks } from "./placement.ts";
import { type CallPlan, type PlannedTask, planCall } from "./plan.ts";
import { childrenFor, firstTaskOf } from "./prewarm.ts";
import { systemPromptFor } from "./prompts.ts";
import { ChildQuestions } from "./questions.ts";
import { type CallReport, isFailure, summarize, summarizeWarnings, type TaskReport, tally } from "./report.ts";
import type { ChildSpec } from "./runner.ts";
import { readSettings, type SubagentSettings } from "./settings.ts";
import { TaskLimiter } from "./task-limiter.ts";
import { explainDenial, Trust } from "./trust.ts";

const UPDATE_EVERY_MS = 100;

type Result = AgentToolResult<CallReport>;

/** One Pi session's delegation: what its calls share, and what ends with it. */
export class Delegator {
	readonly #pi: ExtensionAPI;
	readonly #program: PiProgram;
	readonly #trust: Trust;
	readonly #limiter = new TaskLimiter();
	readonly #background: Background | undefined;
	readonly #questions: ChildQuestions;
	readonly #session = new AbortController();
	readonly #calls = new Set<Promise<unknown>>();
	#runner: LocalRunner | undefined;
	#hasGuessedBackground = false;
	/** What has been done for the calls that the model is writing in this turn. */
	#warmed: { children: number; guessed: boolean } | undefined;

	/** A Pi that release 0.1.0 started has no `background`, and no such parameter. */
	static async create(pi: ExtensionAPI, piDecidedToTrust: boolean, background?: Background): Promise<Delegator> {
		return new Delegator(pi, await runningPi(), new Trust(piDecidedToTrust), background);
	}

	private constructor(pi: ExtensionAPI, program: PiProgram, trust: Trust, background: Background | undefined) {
		this.#background = background;
		this.#questions = background?.questions ?? new ChildQuestions();
		this.#pi = pi;
		this.#program = program;
		this.#trust = trust;
	}

	/** Gets children ready for calls that are still streaming, and may never run. */
	warm(streaming: Call[], ctx: ExtensionContext): void {
		if (ctx.isIdle() || this.#session.signal.aborted) return;
		this.#warmBackground(
			streaming.find(({ background }) => background),
			ctx,
		);
		// The first field, which may be `background`, has not arrived in an empty call.
		const calls = streaming.filter((call) => !call.background && Object.keys(call).length > 0);
		this.#warmed ??= { children: 0, guessed: false };
		const children = calls.reduce((sum, call) => sum + childrenFor(call), 0);
		if (children > this.#warmed.children) {
			this.#warmed.children = children;
			const spares = Math.min(children, this.#settings(ctx).maxConcurrency) - Number(this.#warmed.guessed);
			this.#localRunner(ctx).pool.warm(spares, ctx.model?.api);
		}

		const first = !this.#warmed.guessed && calls[0] && firstTaskOf(calls[0]);
		if (!first) return;
		this.#warmed.guessed = true;
		const { plan, specFor } = this.#prepare(first, ctx);
		const task = plan.tasks.find((one) => mayStartEarly(one, ctx));
		if (task) this.#localRunner(ctx).expect(specFor(task));
	}

	#warmBackground(call: Call | undefined, ctx: ExtensionContext): void {
		if (!call || this.#hasGuessedBackground) return;
		this.#background?.prepare();
		const first = !call.chain && firstTaskOf({ agent: "general", ...call });
		if (!first) return;
		this.#hasGuessedBackground = true;
		const { plan, specFor, settings } = this.#prepare(first, ctx);
		const [child] = plan.tasks.every((task) => mayStartEarly(task, ctx))
			? childrenOf(plan, specFor, settings.timeoutSeconds)
			: [];
		if (child) this.#background?.expect(child);
	}

	/** Ends the spare processes and the watchdog, unless a call is running. */
	async rest(): Promise<void> {
		if (this.#calls.size > 0) return;
		const runner = this.#runner;
		this.#runner = undefined;
		this.#warmed = undefined;
		this.#hasGuessedBackground = false;
		void this.#background?.dropGuess();
		await runner?.close();
	}

	async close(): Promise<void> {
		this.#session.abort(new Error("The session ended."));
		await Promise.allSettled(this.#calls);
		await this.rest();
	}

	list({ agentScope, includeModels, search }: Listing, ctx: ExtensionContext): AgentToolResult<unknown> {
		const settings = this.#settings(ctx);
		const catalog = this.#catalog(agentScope, ctx);
		const models = new Models(ctx, settings.allowedModels);
		const roles = catalog.roles.map((role) => {
			const { pin, kinds } = models.wishesOf(role);
			return { ...role, model: pin, preferredModels: kinds };
		});
		const warnings = [...settings.warnings, ...catalog.warnings];
		return listAgents({ roles, warnings }, includeModels ? models.usable.map(fullId) : undefined, search);
	}

	async run(call: Call, ctx: ExtensionContext, abort?: AbortSignal, onUpdate?: AgentToolUpdateCallback<CallReport>) {
		const signal = anySignal([this.#session.signal, abort]);
		const running = this.#run(call, ctx, signal, onUpdate);
		this.#calls.add(running);
		try {
			return await running;
		} catch (error) {
			throw new Error(describeFailure(error));
		} finally {
			this.#calls.delete(running);
			// A call that came from a program, not from the model, has no turn to end.
			if (!this.#warmed) await this.rest();
		}
	}

	async #run(call: Call, ctx: ExtensionContext, signal: AbortSignal, onUpdate?: (result: Result) => void) {
		const { settings, plan, warnings, specFor } = this.#prepare(call, ctx);
		const mayAsk = settings.confirmProjectAgents && call.confirmProjectAgents !== false;
		const roles = plan.tasks.map(({ role }) => role);
		const trust = await this.#trust.decide(roles, mayAsk, ctx, signal);
		const reportOf = (results: TaskReport[]): CallReport => ({ version: 1, mode: plan.mode, results, trust, warnings });
		const denied = trust.find(({ allowed }) => !allowed);
		if (denied) return resultOf(explainDenial(denied), reportOf([]), true);

		// A missing `pi-fleet.check` fails the call here, before any child has spent.
		for (const { role, cwd } of plan.tasks) if (role.check) await resolveCheck(role.check, cwd, signal);
		if (call.background && this.#background) {
			const conversation = plan.tasks.some(({ context }) => context) ? forkedConversation(ctx) : [];
			const wanted = childrenOf(plan, specFor, settings.timeoutSeconds);
			const started = await this.#background.start(wanted, settings.maxWakes, conversation);
			const text = [announceStart(started), summarizeWarnings(warnings)].filter(Boolean).join("\n\n");
			return resultOf(text, { ...reportOf([]), background: started.map(({ id, name }) => ({ id, name })) }, false);
		}
		const placements = await placeTasks(plan.tasks, signal);
		this.#limiter.resize(settings.maxConcurrency);
		const runner = this.#localRunner(ctx);
		const copies = plan.tasks.some(({ isolate }) => isolate) ? await this.#copyRunner() : undefined;
		const limit = timeLimit(settings.timeoutSeconds);
		let nextUpdate: NodeJS.Timeout | undefined;
		const results = await execute(plan, {
			limiter: this.#limiter,
			runTask: (spec, ...rest) => ((spec.isolate && copies) || runner).run(spec, ...rest),
			specFor,
			appendUsage: (record) => this.#pi.appendUsage(record),
			ask: (request, agent, taskEnded) => this.#questions.ask(request, agent, ctx, taskEnded),
			maySpend: (timeout) => budgetAllowsRequest(this.#pi, timeout).catch(() => false),
			pricesOf: (id) => modelNamed(id, ctx)?.cost,
			onChange(sofar) {
				nextUpdate ??= setTimeout(() => {
					nextUpdate = undefined;
					onUpdate?.(resultOf(tally(sofar), structuredClone(reportOf(sofar)), false));
				}, UPDATE_EVERY_MS);
			},
			signal: anySignal([signal, limit.signal]),
		});
		clearTimeout(nextUpdate);
		limit.clear();
		await runner.pool.settled();
		const report = reportOf(results);
		return resultOf([summarize(report), ...placements].join("\n\n"), report, isFailure(report));
	}

	/** Checks a call, and works out everything about it but the trust in its agents. */
	#prepare(call: Call, ctx: ExtensionContext) {
		const settings = this.#settings(ctx);
		const catalog = this.#catalog(call.agentScope, ctx);
		const models = new Models(ctx, settings.allowedModels);
		const plan = planCall(call, { catalog, models, cwd: ctx.cwd, parentThinking: this.#pi.getThinkingLevel() });
		const extensions = settings.childExtensions();
		const specFor = ({ role, cwd, model, thinking, isolate, machine, context }: PlannedTask): ChildSpec => {
			const contract = role.contract && JSON.stringify(role.contract);
			const limited = { systemPrompt: role.systemPrompt, ...withinParentTools(role, this.#pi) };
			const prompt = systemPromptFor(role, context === "fork");
			const asksToSpend = INSTANCE_VARIABLE in process.env;
			const child = {
				model,
				thinking,
				role: limited,
				prompt,
				contract,
				check: role.check,
				extensions,
				mayAsk: ctx.hasUI,
				asksToSpend,
				// The children of a sandboxed Pi are in its sandbox already.
				sandbox: (role.sandbox && !process.env[SANDBOX_VARIABLE]) || undefined,
				...(context && !call.background && { conversation: forkedConversation(ctx) }),
			};
			return { cwd, child, trustFlags: this.#trust.childArguments(cwd, ctx), isolate, machine };
		};
		const warnings = [...unlistedModels(plan, models), ...settings.warnings, ...warningsAbout(plan, catalog)];
		return { settings, plan, specFor, warnings };
	}

	#localRunner(ctx: ExtensionContext): LocalRunner {
		this.#runner ??= new LocalRunner(new ChildPool(this.#program), (id) => modelNamed(id, ctx)?.api);
		return this.#runner;
	}

	/** Most calls need none of the code for copies. */
	async #copyRunner(): Promise<IsolatedRunner> {
		return new (await import("./isolated-runner.ts")).IsolatedRunner(this.#program);
	}

	#settings(ctx: ExtensionContext): SubagentSettings {
		return readSettings(getAgentDir(), ctx.cwd, (root) => this.#trust.coversSettings(root, ctx));
	}

	#catalog(scope: RoleScope | undefined, ctx: ExtensionContext): Catalog {
		const packages = [...registrationsOf(ctx.sessionManager).values()].map((found) =>
			// Our own package may have been deleted since the session began.
			found.name === "pi-fleet" && !existsSync(found.directory)
				? { ...found, directory: packageFile("agents") }
				: found,
		);
		const catalog = findRoles({ cwd: ctx.cwd, agentDir: getAgentDir(), scope: scope ?? "user", packages });
		const tools = this.#pi.getAllTools().map(({ name }) => name);
		return withKnownTools(catalog, tools);
	}
}

/** Only where no trust decision is open: the user's own agent, in the project that this Pi has already loaded. */
const mayStartEarly = ({ role, cwd, isolate, context }: PlannedTask, ctx: ExtensionContext): boolean =>
	!role.origin.projectRoot && cwd === realpathSync(ctx.cwd) && !isolate && !context;

const modelNamed = (id: string, { modelRegistry }: ExtensionContext) =>
	modelRegistry.getAvailable().find((model) => fullId(model) === id);

const resultOf = (text: string, details: CallReport, isError: boolean): Result => ({
	content: [{ type: "text", text }],
	details,
	isError,
});

/** The warnings about the agents in use, and about a broken file that was probably meant to replace one. */
const warningsAbout = ({ tasks }: CallPlan, { warnings }: Catalog): Warning[] =>
	warnings.filter(({ file }) => tasks.some(({ role }) => file === role.file || basename(file, ".md") === role.name));

function unlistedModels({ tasks }: CallPlan, models: Models): Warning[] {
	const files = new Map(tasks.filter(({ model }) => !models.lists(model)).map(({ model, role }) => [model, role.file]));
	return [...files].map(([model, file]) => ({
		file,
		code: "unlisted_model",
		problem: `Pi does not list ${model}, so it uses the id as it is, with another model's prices and limits`,
	}));
}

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
