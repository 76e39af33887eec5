import {
	type AgentContext,
	type ContentBlock,
	methods,
	type SessionUpdate,
	type StopReason,
} from "@agentclientprotocol/sdk";
import * as z from "zod";
import { type ConversationUpdate, type FleetClient, FleetError, type Instance } from "../client/index.ts";
import { tellOfPauses } from "./pauses.ts";
import { promptOf } from "./prompt.ts";
import { relayQuestions } from "./questions.ts";
import { agentText, Transcript } from "./transcript.ts";

const Commands = z.object({ commands: z.array(z.object({ name: z.string(), description: z.string().catch("") })) });

/** `cwd` is the editor's project. `notes` are shown with the first prompt. */
type Opening = { sessionId: string; cwd: string; notes: string[] };

/** One instance as an editor sees it, through its crashes, sleeps and moves. */
export class EditorSession {
	readonly #fleet: FleetClient;
	readonly #editor: AgentContext;
	readonly #opening: Opening;
	readonly #transcript = new Transcript();
	readonly #closed = new AbortController();
	#instance: Pick<Instance, "address" | "cwd">;
	/** Resolves once the conversation so far has been sent. Undefined while nothing follows the instance. */
	#following: Promise<void> | undefined;
	/** Settles once the instance has the latest prompt, so that a cancellation cannot overtake it. */
	#submitting: Promise<unknown> | undefined;
	#wasCancelled = false;

	constructor(fleet: FleetClient, editor: AgentContext, opening: Opening) {
		this.#fleet = fleet;
		this.#editor = editor;
		this.#opening = opening;
		this.#instance = { address: opening.sessionId, cwd: opening.cwd };
	}

	/** Sends the conversation so far, and then whatever happens in it. Returns the instance's present address. */
	async follow(): Promise<string> {
		const { address } = await this.#locate();
		this.#following ??= this.#startFollowing(address);
		await this.#following;
		return address;
	}

	/** As `follow`, and starts an instance that someone has stopped. */
	async resume(): Promise<string> {
		const { address, status, reason } = await this.#locate();
		if (status === "error" || (status === "stopped" && reason !== "asleep")) await this.#fleet.resume(address);
		return this.follow();
	}

	async prompt(blocks: ContentBlock[]): Promise<StopReason> {
		const { text, images } = promptOf(blocks, this.#opening.cwd);
		const { signal } = this.#closed;
		const transcript = this.#transcript;
		this.#wasCancelled = false;
		const submitting = this.resume().then(async (address) => {
			for (const note of this.#opening.notes.splice(0)) await this.#send(agentText(`${note}\n\n`));
			transcript.omitUserMessage(text);
			return { before: transcript.answers, ticket: await this.#fleet.submit(address, text, { images, signal }) };
		});
		this.#submitting = submitting.catch(() => {});
		const { before, ticket } = await submitting;
		const outcome = await this.#fleet.outcome(ticket, { signal });
		// The outcome can overtake the events, and the editor must have them all before the turn ends.
		if (transcript.isRunning || transcript.answers === before)
			for await (const update of this.#fleet.conversation(ticket.instance, { signal })) await this.#show(update);
		if (this.#wasCancelled) return "cancelled";
		if (outcome.kind !== "answered") {
			const remedy = "Send a message to carry on.";
			throw new FleetError(outcome.kind, outcome.error ?? `The run was ${outcome.kind}.`, { remedy });
		}
		// A slash command has an answer that is not in the conversation.
		if (transcript.answers === before && outcome.text) await this.#send(agentText(outcome.text));
		return "end_turn";
	}

	async cancel(): Promise<void> {
		this.#wasCancelled = true;
		await this.#submitting;
		await this.#fleet.abort(this.#instance.address);
	}

	/** Tells the editor of Pi's slash commands. An instance that is not running has none to tell of. */
	async offerCommands(): Promise<void> {
		const response = await this.#fleet.rpc(this.#instance.address, { type: "get_commands" }).catch(() => undefined);
		const availableCommands = Commands.safeParse(response?.data).data?.commands;
		if (availableCommands) await this.#send({ sessionUpdate: "available_commands_update", availableCommands });
	}

	close(): void {
		this.#closed.abort();
	}

	async #locate(): Promise<Instance> {
		let instance = await this.#fleet.status(this.#instance.address);
		while (instance.movedTo) {
			const [machine] = instance.movedTo.split(":");
			instance = await this.#fleet.status(instance.movedToId ? `${machine}:${instance.movedToId}` : instance.movedTo);
		}
		this.#instance = instance;
		return instance;
	}

	#startFollowing(address: string): Promise<void> {
		const caughtUp = Promise.withResolvers<void>();
		const ended = new AbortController();
		const signal = AbortSignal.any([this.#closed.signal, ended.signal]);
		const read = async () => {
			for await (const update of this.#fleet.conversation(address, { follow: true, signal })) {
				await this.#show(update);
				if (update.kind === "caught_up") caughtUp.resolve();
			}
		};
		const { sessionId } = this.#opening;
		const ask = () =>
			caughtUp.promise.then(() => relayQuestions(this.#fleet, address, this.#editor, sessionId, signal));
		const tell = () =>
			caughtUp.promise.then(() => tellOfPauses(this.#fleet, address, (text) => this.#send(agentText(text)), signal));
		// After a stop or a failure, the next prompt follows it again, and reports any fault that lasts.
		void Promise.race([read(), ask(), tell()])
			.catch(caughtUp.reject)
			.finally(() => {
				ended.abort();
				this.#following = undefined;
			});
		return caughtUp.promise;
	}

	async #show(update: ConversationUpdate): Promise<void> {
		await Promise.all(this.#transcript.take(update, this.#instance.cwd).map((news) => this.#send(news)));
	}

	/** A write fails only when the editor has gone, which closes the session. */
	#send(update: SessionUpdate): Promise<void> {
		return this.#editor
			.notify(methods.client.session.update, { sessionId: this.#opening.sessionId, update })
			.catch(() => {});
	}
}
