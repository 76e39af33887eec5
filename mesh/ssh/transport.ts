import type { Duplex } from "node:stream";
import { type Backoff, backoffDelayMs } from "../../protocol/backoff.ts";
import { withTimeout } from "../../protocol/condition.ts";
import { connectScript } from "./scripts.ts";
import { runOverSsh, SshNeedsPerson } from "./ssh.ts";

/** For logging in, and again for the far supervisor to start and answer. */
export const SSH_PATIENCE_MS = 20_000;
const AFTER_REFUSAL: Backoff = { baseDelayMs: 60_000, maxDelayMs: 1_800_000 };

/** Opens streams to other supervisors over SSH. They are not yet channels, and prove nothing about who is there. */
export class SshTransport {
	readonly #refusals = new Map<string, { error: SshNeedsPerson; count: number; untilMs: number }>();
	readonly #lifetime: AbortSignal;
	#env: NodeJS.ProcessEnv;

	constructor(env: NodeJS.ProcessEnv, lifetime: AbortSignal) {
		this.#env = env;
		this.#lifetime = lifetime;
	}

	/** A person is at this shell, and may have unlocked a key in its agent. So its variables are used, and refusals forgotten. */
	useShell(env: NodeJS.ProcessEnv): void {
		this.#env = env;
		this.#refusals.clear();
	}

	async dial(destination: string, socket: "client" | "peer"): Promise<Duplex> {
		const refusal = this.#refusals.get(destination);
		if (refusal && Date.now() < refusal.untilMs) throw refusal.error;
		const signal = withTimeout(this.#lifetime, SSH_PATIENCE_MS);
		try {
			const stream = await runOverSsh(destination, connectScript(socket), { env: this.#env, signal });
			this.#refusals.delete(destination);
			return stream;
		} catch (error) {
			if (error instanceof SshNeedsPerson) {
				const count = (refusal?.count ?? 0) + 1;
				const untilMs = Date.now() + backoffDelayMs(AFTER_REFUSAL, count, Math.random());
				this.#refusals.set(destination, { error, count, untilMs });
			}
			throw error;
		}
	}
}
