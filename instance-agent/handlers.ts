import * as z from "zod";
import type { AgentApi } from "../protocol/api/agent.ts";
import { FleetError } from "../protocol/errors.ts";
import { isQuery, type PiCommand, type PiResponse, REASON, type Reason } from "../protocol/instance.ts";
import type { Handlers } from "../protocol/peer/methods.ts";
import { plural } from "../protocol/text.ts";
import { backgroundJobs, backgroundJobsInSandbox } from "../system/process-tree.ts";
import type { InstanceAgent } from "./agent.ts";
import { CommandMemory } from "./command-memory.ts";
import { startsRun } from "./prompt-queue.ts";

const QUEUES_MESSAGE = ["steer", "follow_up"];
const SPENDS = ["prompt", "compact", ...QUEUES_MESSAGE];
const Entries = z.object({ entries: z.array(z.unknown()), leafId: z.string().nullable() });

const respond = ({ id, type }: PiCommand, error?: FleetError): PiResponse => ({
	id,
	type: "response",
	command: type,
	success: !error,
	error: error && `${error.message} ${error.remedy}`,
});

export function agentHandlers(agent: InstanceAgent): Handlers<AgentApi> {
	const { pi, prompts, dialogs, events, runs, spend, changed } = agent;
	const { session, launch, journal, tag } = agent.options;
	const memory = new CommandMemory();
	let attached = 0;

	/** The supervisor knows from this code that nothing ran, and may try the next agent. */
	function requireReady(): void {
		if (agent.phase !== "ready") throw new FleetError("not_running", "The instance is stopping.");
		agent.touch();
	}

	function refusalOf(command: PiCommand): FleetError | undefined {
		try {
			if (command.type === "switch_session") session.claim(String(command.sessionPath));
			return SPENDS.includes(command.type) ? spend.refusal : undefined;
		} catch (error) {
			return FleetError.from(error);
		}
	}

	/** Gives Pi a client's command as it is. `deliver` runs at the response's place among the events. */
	async function forward(command: PiCommand, deliver = (response: PiResponse) => response): Promise<PiResponse> {
		if (isQuery(command)) return pi.request(command, deliver);
		if (command.type === "extension_ui_response") {
			dialogs.reply(String(command.id), command);
			return respond(command);
		}
		const refusal = refusalOf(command);
		if (refusal) return deliver(respond(command, refusal));

		const send = () =>
			pi.request(command, (response) => {
				if (startsRun(response) || (response.success && QUEUES_MESSAGE.includes(command.type))) runs.expectPrompt();
				if (startsRun(response)) void runs.join();
				return deliver(response);
			});
		if (command.type === "abort") prompts.job?.abort(undefined);
		const responded = command.type === "abort" ? dialogs.dismissDuring(send) : send();
		agent.update();
		try {
			return await responded;
		} finally {
			if (command.type === "switch_session") session.releaseOthers();
			await agent.refresh();
		}
	}

	function workInHand(): string[] {
		const questions = dialogs.questions.length;
		return [
			agent.busy && "a run",
			prompts.waiting > 0 && plural(prompts.waiting, "queued prompt"),
			runs.queuedInPi > 0 && plural(runs.queuedInPi, "queued message"),
			questions > 0 && plural(questions, "open question"),
		].filter((found) => found !== false);
	}

	const keptAwakeBy = (): string[] => [
		...workInHand(),
		...(attached > 0 ? [plural(attached, "attached client")] : []),
		...(launch.sandbox ? backgroundJobsInSandbox : backgroundJobs)(tag, pi.pid).map(
			({ pid }) => `a background job (pid ${pid})`,
		),
	];

	return {
		state: ({ after }, signal) => changed.until(() => agent.revision > after && agent.state, signal),
		environment: () => launch.env,
		keptAwakeBy,

		submit({ steer, ...prompt }) {
			if (prompts.isOpen(prompt.commandId) || journal.has(prompt.commandId)) return { ahead: 0 };
			requireReady();
			if (spend.refusal) throw spend.refusal;
			if (prompt.images) session.requireImageInput();
			return { ahead: prompts.submit(prompt, steer) };
		},

		async outcome({ commandId }, signal) {
			// An ending agent leaves this to the supervisor, which answers once the processes are gone and the status is final.
			await changed.until(() => agent.phase !== "ending" && !prompts.isOpen(commandId), signal);
			const outcome = prompts.outcome(commandId);
			if (!outcome) throw new FleetError("outcome_unknown", "The instance has no record of that prompt.");
			return outcome;
		},

		settle: ({ leaveJob }, signal) =>
			changed.until(() => {
				if (agent.phase !== "ready") return false;
				if (!leaveJob || !prompts.job?.canMove || dialogs.questions.length > 0)
					return !agent.busy && { outcome: runs.last };
				// The job must not begin its next run between this look and the end.
				agent.end(REASON.moving);
				return { leftJob: true };
			}, signal),

		abort: (once) =>
			memory.run(once, async () => {
				requireReady();
				const wasBusy = workInHand().length > 0;
				const dropped = await prompts.abort();
				agent.update();
				return { wasBusy, dropped };
			}),

		answer: ({ questionId, answer, ...once }) =>
			memory.run(once, () => {
				dialogs.answer(questionId, answer);
				return {};
			}),

		rpc({ command, ...once }) {
			requireReady();
			return isQuery(command) ? forward(command) : memory.run(once, () => forward(command));
		},

		post({ command, mailbox, ...once }) {
			requireReady();
			function deliver(response: PiResponse): PiResponse {
				events.append(JSON.stringify(response), mailbox);
				return response;
			}
			return memory.run(once, () => {
				forward(command, deliver).catch((error) => deliver(respond(command, FleetError.from(error))));
				return {};
			});
		},

		async *events({ cursor, mailbox, attached: keepsAwake }, signal) {
			if (keepsAwake && !cursor) requireReady();
			const start = cursor ?? events.cursorAt();
			attached += Number(keepsAwake);
			try {
				yield { cursor: start, events: cursor ? [] : dialogs.requests.map((json) => ({ seq: start.seq, json })) };
				yield* events.after(start, mailbox, signal);
			} finally {
				attached -= Number(keepsAwake);
				if (keepsAwake) agent.touch();
			}
		},

		position: ({ since }) =>
			pi.request({ type: "get_entries", since }, ({ data, error }) => {
				if (error) throw new FleetError("unknown_entry", error);
				const { entries, leafId } = Entries.parse(data);
				const cursor = events.cursorAt(agent.beforeOpenMessage);
				return { entries: entries.map((entry) => JSON.stringify(entry)), leafId, cursor };
			}),

		setBudget({ budget, childCost = spend.childCost }) {
			spend.childCost = childCost;
			spend.budget = budget;
			agent.update();
			return {};
		},

		allow(allowance) {
			const spent = agent.gate.allow(allowance);
			agent.update();
			return { spent };
		},

		async tryAgain({ model, waitForQuota = agent.spec.waitForQuota, fallbackModel }) {
			requireReady();
			if (fallbackModel) await session.findModel(pi, fallbackModel);
			if (model) await session.switchModel(pi, model);
			Object.assign(agent.spec, { waitForQuota }, fallbackModel && { fallbackModel });
			prompts.job?.tryAgain({ modelChosen: model !== undefined });
			agent.update();
			return {};
		},

		retire({ reason }) {
			const obstacles = reason === ("asleep" satisfies Reason) ? keptAwakeBy() : workInHand();
			if (obstacles.length === 0) agent.end(reason);
			return obstacles;
		},
	};
}
