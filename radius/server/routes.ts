import type { IncomingMessage, ServerResponse } from "node:http";
import * as z from "zod";
import { SignedRoster } from "../../mesh/roster.ts";
import { explain, FleetError } from "../../protocol/errors.ts";
import type { Kind, PresenceCaller } from "./directory.ts";
import type { Services } from "./services.ts";

const STATUSES: Record<string, number> = {
	bad_request: 400,
	peer_not_trusted: 400,
	credential_refused: 401,
	not_registered: 404,
	too_large: 413,
	overloaded: 429,
};

const text = z.string().max(256).optional();
const flag = z.boolean().optional();
const capabilities = z.object({ spawn: flag, rpc: flag, relay: flag, iroh: flag }).optional();
const MachineId = z.string().regex(/^[\w-]{1,128}$/);
const described = { label: text, hostname: text, capabilities };
const Machine = z.object({
	...described,
	// An id that another service issued may not be safe in a URL path. The machine then gets a new id.
	machineId: MachineId.optional().catch(undefined),
	platform: text,
	arch: text,
	version: text,
});
const Instance = z.object({
	...described,
	machineId: MachineId,
	cwd: z.string().max(4096),
	pid: z.number().optional(),
	transport: text,
	sessionId: text,
});

/** Answers one HTTP request. Never rejects. */
export async function handleRequest(services: Services, request: IncomingMessage, response: ServerResponse) {
	const { cluster, metrics, log } = services;
	const send = (status: number, body: string, type = "application/json") => {
		metrics.requests.inc({ status });
		// Close the connection, so that we need not read the rest of a body that we refused.
		const closing = status === 401 || status === 413;
		response.writeHead(status, { "content-type": type, ...(closing && { connection: "close" }) }).end(body);
	};
	const route = `${request.method} ${request.url?.split("?")[0]}`;
	try {
		if (route === "GET /healthz") send(cluster.healthy ? 200 : 503, JSON.stringify({ ok: cluster.healthy }));
		else if (route === "GET /metrics") send(200, await metrics.registry.metrics(), metrics.registry.contentType);
		else {
			const body = await readBody(request, services);
			// Checked again, because the caller may have been revoked while its body was arriving.
			send(200, JSON.stringify(dispatch(services, authenticate(request, services), route, body)));
		}
	} catch (error) {
		const failure =
			error instanceof z.ZodError ? new FleetError("bad_request", explain(error)) : FleetError.from(error);
		const status = STATUSES[failure.code] ?? 500;
		if (status === 500 && !request.errored) log.error({ err: error, route }, "a request failed");
		send(status, JSON.stringify({ error: failure.message, code: failure.code }));
	}
}

function dispatch(
	{ directory, fleets, credentials, limits }: Services,
	caller: PresenceCaller,
	route: string,
	body: unknown,
) {
	const registration = (id: string) => ({ id, heartbeatIntervalMs: limits.heartbeatMs, expiresInMs: limits.expiryMs });
	switch (route) {
		case "GET /v1/machines":
			return { machines: directory.list(caller, "machines") };
		case "GET /v1/pis":
			return { pis: directory.list(caller, "pis") };
		case "POST /v1/machines/register": {
			const { machineId, ...details } = Machine.parse(body);
			return registration(directory.registerMachine(caller, machineId, details));
		}
		case "POST /v1/pis/register": {
			const { machineId, ...details } = Instance.parse(body);
			return registration(directory.registerInstance(caller, machineId, details));
		}
		case "POST /v1/fleets/enrol": {
			if (caller.owner) throw new FleetError("credential_refused", "Enrolling a fleet needs the API key.");
			return { grant: credentials.grant(fleets.adopt(z.object({ roster: SignedRoster }).parse(body).roster).fleet) };
		}
	}
	const [, kind, id, action] = route.match(/^POST \/v1\/(machines|pis)\/([^/]+)\/(heartbeat|disconnect)$/) ?? [];
	if (!id) throw new FleetError("not_registered", "There is no such route.");
	if (action === "heartbeat") directory.heartbeat(caller, kind as Kind, id);
	else directory.disconnect(caller, kind as Kind, id);
	return {};
}

function authenticate({ headers }: IncomingMessage, { credentials, fleets }: Services): PresenceCaller {
	const token = headers.authorization?.match(/^Bearer (.+)$/i)?.[1] ?? "";
	if (credentials.isApiKey(token)) return { scope: "api-key" };
	const bearer = credentials.bearerOf(token);
	if (bearer && fleets.get(bearer.fleet)?.member(bearer.machine)) return { scope: bearer.fleet, owner: bearer.machine };
	throw new FleetError("credential_refused", "The bearer token is missing, wrong or revoked.");
}

/** Throws for a caller without a valid credential, so that its body is never read. */
async function readBody(request: IncomingMessage, services: Services): Promise<unknown> {
	authenticate(request, services);
	const { bodyBytes } = services.limits;
	const chunks: Buffer[] = [];
	let length = 0;
	for await (const chunk of request.iterator({ destroyOnReturn: false })) {
		length += chunk.length;
		if (length > bodyBytes) throw new FleetError("too_large", `The body is over the limit of ${bodyBytes} bytes.`);
		chunks.push(chunk);
	}
	try {
		return JSON.parse(Buffer.concat(chunks).toString() || "{}");
	} catch {
		throw new FleetError("bad_request", "The body is not JSON.");
	}
}
