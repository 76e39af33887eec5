import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { LOGIN_RENEWAL_MS } from "../../pi/end-pi.ts";
import { AGENT_API, type AgentApi, type AgentState } from "../../protocol/api/agent.ts";
import { backoffDelayMs } from "../../protocol/backoff.ts";
import { hasCode } from "../../protocol/errors.ts";
import { type Feature, requireFeatures } from "../../protocol/features.ts";
import { HAND_IN_MS } from "../../protocol/limits.ts";
import { Caller } from "../../protocol/peer/caller.ts";
import { connectTo } from "../../protocol/peer/unix.ts";
import type { StatePaths } from "../../state/paths.ts";
import type { RunId } from "../../state/record.ts";
import { isAlive } from "../../system/process-table.ts";
import { endProcesses, STOP_GRACE_MS, signalProcess, waitForExit } from "../../system/process-tree.ts";

const RECONNECT = { baseDelayMs: 5, maxDelayMs: 1_000 };
/** An agent needs the grace period for Pi, and a moment to write down how it ended. */
const AGENT_GRACE_MS = STOP_GRACE_MS + 2_000;

const AGENT = {
	name: "The process that runs this instance",
	upgrade: "Run `pi-fleet stop` and `pi-fleet resume` on the instance, which starts it on this release.",
};

export type Agent = Caller<AgentApi>;

/** The supervisor's connection to one agent process, whether it started the agent or found it running. */
export class AgentRun {
	readonly id: RunId;
	/** Set while connected. */
	agent: Agent | undefined;
	state: AgentState | undefined;
	readonly #socket: string;
	readonly #changed: () => void;
	readonly #log: Logger;
	#stopping = false;

	constructor(id: RunId, { paths, log }: { paths: StatePaths; log: Logger }, changed: () => void) {
		this.#log = log.child({ agentPid: id.agent.pid });
		this.id = id;
		this.#socket = paths.agentSocket(id.tag);
		this.#changed = changed;
	}

	/**
	 * Mirrors the agent's state, and resolves when the agent and all that carries its tag are gone.
	 * One that is alive and silent is waited for: its Pi may still be editing files.
	 */
	async follow(onConnect: (agent: Agent) => Promise<void>): Promise<void> {
		for (let failures = 1; isAlive(this.id.agent); failures++) {
			let agent: Agent | undefined;
			try {
				agent = await Caller.open(await connectTo(this.#socket), AGENT_API, { peer: AGENT });
				await onConnect(agent);
				this.agent = agent;
				failures = 1;
				for (let after = -1; ; after = this.state?.revision ?? -1) this.#take(await agent.call("state", { after }));
			} catch (err) {
				// An agent that exits in good order also closes its connection.
				const expected = this.#stopping || this.state?.phase === "ending";
				if (failures === 1 && !expected) this.#log.warn({ err }, "no connection to an instance-agent");
				this.agent = undefined;
				agent?.close();
				await sleep(backoffDelayMs(RECONNECT, failures, 0));
			}
		}
		await endProcesses(this.id.tag, this.#stopping ? 0 : STOP_GRACE_MS);
		rmSync(this.#socket, { force: true });
	}

	/** Throws if the agent is connected, and is of a release that lacks `feature`. */
	requireFeature(feature: Feature): void {
		requireFeatures(feature, {}, (needed) => this.agent?.has(needed) ?? true, AGENT);
	}

	/** Makes `state` at least as new as any reply already received. */
	async refresh(patience?: AbortSignal): Promise<void> {
		const state = await this.agent?.call("state", { after: -1 }, patience).catch((err) => {
			if (!hasCode(err, "disconnected")) this.#log.warn({ err }, "could not read an instance-agent's state");
		});
		if (state) this.#take(state);
	}

	/** Sends a signal instead of a request, so that it also ends an agent that no longer answers. */
	async stop(): Promise<void> {
		this.#stopping = true;
		signalProcess(this.id.agent, "SIGTERM");
		if (await waitForExit([this.id.agent], AGENT_GRACE_MS)) return;
		// An agent that has begun to end and is still here is waiting for Pi to save a renewed log-in or a subagent's patch.
		const lastWorkMs = Math.max(LOGIN_RENEWAL_MS, HAND_IN_MS - STOP_GRACE_MS);
		if (this.state?.phase === "ending" && (await waitForExit([this.id.agent], lastWorkMs))) return;
		signalProcess(this.id.agent, "SIGKILL");
	}

	#take(state: AgentState): void {
		if (!this.state || state.revision > this.state.revision) this.state = state;
		this.#changed();
	}
}
