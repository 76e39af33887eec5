// The Agent Client Protocol, for editors. Each of its sessions is an instance, and the session's id is that instance's address.
import { Readable, Writable } from "node:stream";
import {
	type AgentContext,
	agent,
	methods,
	ndJsonStream,
	PROTOCOL_VERSION,
	RequestError,
} from "@agentclientprotocol/sdk";
import { type FleetClient, FleetError } from "../client/index.ts";
import manifest from "../package.json" with { type: "json" };
import { changeOption, readOptions } from "./config-options.ts";
import { EditorSession } from "./editor-session.ts";

export type AcpOptions = { input: Readable; output: Writable; on?: string };

/** An editor shows only an error's message, so the remedy goes there too. */
function explained<Context, Result>(handler: (context: Context) => Promise<Result>) {
	return (context: Context) =>
		handler(context).catch((error) => {
			const { code, message, remedy } = FleetError.from(error);
			throw new RequestError(RequestError.internalError().code, `${message} ${remedy}`, { code });
		});
}

/** Resolves when the editor has gone. Every instance carries on, and its open questions stay open. */
export async function serveAcp(fleet: FleetClient, { input, output, on }: AcpOptions): Promise<void> {
	const sessions = new Map<string, EditorSession>();
	const { initialize, session } = methods.agent;

	async function open(sessionId: string, cwd: string, editor: AgentContext, notes: string[] = []) {
		sessions.get(sessionId)?.close();
		const opened = new EditorSession(fleet, editor, { sessionId, cwd, notes });
		sessions.set(sessionId, opened);
		const configOptions = await readOptions(fleet, await opened.follow());
		void opened.offerCommands();
		return { sessionId, configOptions };
	}

	function sessionOf({ sessionId }: { sessionId: string }): EditorSession {
		const found = sessions.get(sessionId);
		if (found) return found;
		throw new FleetError("bad_request", "That session is not open.", { remedy: "Load it first." });
	}

	const connection = agent({ name: manifest.name })
		.onRequest(initialize, () => ({
			protocolVersion: PROTOCOL_VERSION,
			agentInfo: { name: manifest.name, version: manifest.version },
			agentCapabilities: {
				loadSession: true,
				promptCapabilities: { image: true, embeddedContext: true },
				sessionCapabilities: { list: {} },
			},
		}))
		.onRequest(
			session.new,
			explained(async ({ params: { cwd }, client }) => {
				const { address, id, machine, notes } = await fleet.spawn({ cwd, on, worktree: on !== undefined });
				const copy = `This session works in a copy on ${machine}. \`pi-fleet pull ${machine}:${id.slice(0, 8)}\` brings its changes here.`;
				return open(address, cwd, client, on === undefined ? notes : [copy, ...notes]);
			}),
		)
		.onRequest(
			session.load,
			explained(async ({ params: { sessionId, cwd }, client }) => {
				const { configOptions } = await open(sessionId, cwd, client);
				return { configOptions };
			}),
		)
		.onRequest(
			session.list,
			explained(async ({ params: { cwd } }) => {
				const { instances } = await fleet.list({ allMachines: !on, machine: on, repository: cwd ?? undefined });
				const found = instances
					.filter(({ movedTo }) => !movedTo)
					.map((instance) => ({
						sessionId: instance.address,
						cwd: cwd ?? instance.cwd,
						title: [instance.label, instance.task].filter(Boolean).join(": "),
						updatedAt: instance.lastEventAt ?? instance.lastOutcomeAt ?? instance.createdAt,
					}));
				return { sessions: found.sort((a, b) => b.updatedAt.localeCompare(a.updatedAt)) };
			}),
		)
		.onRequest(
			session.prompt,
			explained(async ({ params }) => ({ stopReason: await sessionOf(params).prompt(params.prompt) })),
		)
		.onRequest(
			session.setConfigOption,
			explained(async ({ params }) => {
				const address = await sessionOf(params).resume();
				await changeOption(fleet, address, params.configId, String(params.value));
				return { configOptions: await readOptions(fleet, address) };
			}),
		)
		.onNotification(session.cancel, ({ params }) => sessionOf(params).cancel())
		.connect(ndJsonStream(Writable.toWeb(output), Readable.toWeb(input) as ReadableStream<Uint8Array>));

	await connection.closed;
	for (const opened of sessions.values()) opened.close();
}
