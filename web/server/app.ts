// The routes, and the guards that every request passes first. docs/security.md has the reasons.
import { type HttpBindings, upgradeWebSocket } from "@hono/node-server";
import { type Context, Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { compress } from "hono/compress";
import { secureHeaders } from "hono/secure-headers";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import * as z from "zod";
import { FleetError } from "../../client/index.ts";
import { checked } from "../../protocol/errors.ts";
import { SafeId } from "../../protocol/instance.ts";
import { KIB, MIB } from "../../protocol/limits.ts";
import { parseJson } from "../../protocol/lines.ts";
import { oneLine } from "../../protocol/text.ts";
import { ACTIONS, type Services } from "./actions.ts";
import { followInstance } from "./conversation.ts";
import type { FleetFeed } from "./fleet-feed.ts";
import { LoginLimit } from "./login-limit.ts";
import { Requests } from "./requests.ts";
import { feedSocket } from "./socket.ts";

const MAX_REQUEST_BYTES = 32 * MIB;
const STATUSES: Record<string, ContentfulStatusCode> = {
	bad_request: 400,
	not_logged_in: 401,
	foreign_origin: 403,
	outcome_unknown: 404,
	too_large: 413,
	too_many_logins: 429,
	overloaded: 503,
};
const Login = z.object({ secret: z.string(), name: z.string().default("A browser") });

type Env = { Bindings: HttpBindings; Variables: { device: string } };

const policyFor = (origins: string[]) =>
	secureHeaders({
		strictTransportSecurity: false,
		xFrameOptions: "DENY",
		contentSecurityPolicy: {
			defaultSrc: ["'none'"],
			scriptSrc: ["'self'"],
			styleSrc: ["'self'"],
			imgSrc: ["'self'", "data:"],
			// Safari does not take 'self' to cover WebSockets. A policy has no syntax for an IPv6 address.
			connectSrc: ["'self'", ...origins.filter((one) => !one.includes("[")).map((one) => one.replace(/^http/, "ws"))],
			manifestSrc: ["'self'"],
			workerSrc: ["'self'"],
			baseUri: ["'none'"],
			formAction: ["'none'"],
			frameAncestors: ["'none'"],
			requireTrustedTypesFor: ["'script'"],
			trustedTypes: ["dompurify", "service-worker"],
		},
	});

function ownOriginOnly(origins: string[]): MiddlewareHandler {
	const urls = origins.map((origin) => new URL(origin));
	const hosts = urls.flatMap(({ host, port, protocol }) =>
		port ? host : [host, `${host}:${protocol === "https:" ? 443 : 80}`],
	);
	return (c, next) => {
		const [host = "", origin] = [c.req.header("host"), c.req.header("origin")];
		if (!hosts.includes(host.toLowerCase()))
			throw new FleetError("foreign_origin", `This server does not answer to the name "${oneLine(host, 80)}".`);
		if (origin !== undefined && !origins.includes(origin))
			throw new FleetError("foreign_origin", `This server takes no requests from "${oneLine(origin, 80)}".`);
		return next();
	};
}

const atMost = (bytes: number) =>
	bodyLimit({
		maxSize: bytes,
		onError() {
			throw new FleetError("too_large", `The request is over the limit of ${bytes / KIB} KiB.`);
		},
	});

/** A browser cannot give a WebSocket a header of its own, so there the token is the second protocol that it offers. */
const tokenOf = ({ req }: Context): string =>
	req.header("authorization")?.replace(/^Bearer /i, "") ??
	req.header("sec-websocket-protocol")?.split(",")[1]?.trim() ??
	"";

export function buildApp(services: Services, feed: FleetFeed, origins: string[], assets: MiddlewareHandler) {
	const { devices, fleet } = services;
	const logins = new LoginLimit();
	const requests = new Requests();
	const app = new Hono<Env>();

	app.onError((error, c) => {
		const failure = FleetError.from(error).toFailure();
		const status = STATUSES[failure.code] ?? 500;
		// A person who has opened the wrong name sees this in place of the page.
		return c.req.path === "/" ? c.text(`${failure.message}\n${failure.remedy}\n`, status) : c.json({ failure }, status);
	});
	app.use(policyFor(origins), ownOriginOnly(origins));
	app.use("/api/*", (c, next) => {
		c.header("cache-control", "no-store");
		return next();
	});

	app.post("/api/login", atMost(4 * KIB), async (c) => {
		const address = c.env.incoming.socket.remoteAddress ?? "";
		const { secret = "", name = "" } = Login.safeParse(parseJson(await c.req.text())).data ?? {};
		const waitMs = logins.waitMs(address, performance.now());
		if (waitMs > 0) {
			c.header("retry-after", String(Math.ceil(waitMs / 1000)));
			throw new FleetError("too_many_logins", "Too many log-ins have failed.");
		}
		const token = devices.logIn(secret, name);
		if (token) return c.json({ result: token });
		logins.failed(address, performance.now());
		throw new FleetError("not_logged_in", "That link has been used, or has expired.");
	});

	app.use("/api/*", (c, next) => {
		const device = devices.identify(tokenOf(c));
		if (!device) throw new FleetError("not_logged_in", "This device is not logged in.");
		c.set("device", device);
		return next();
	});

	app.get("/api/session", (c) => c.json({ result: c.var.device }));
	app.get(
		"/api/live",
		upgradeWebSocket((c) => {
			const [device, instance] = [c.get("device"), c.req.query("instance")];
			return feedSocket(
				async (send, signal) => {
					if (instance !== undefined) return followInstance(fleet, instance, send, signal);
					for await (const updates of feed.updates(signal)) await send(updates);
				},
				() => devices.has(device),
			);
		}),
	);

	const idOf = (c: Context<Env>) => `${c.var.device} ${checked(SafeId, c.req.param("id"), "request id")}`;
	async function replyTo(c: Context<Env>) {
		const reply = await requests.reply(idOf(c));
		if (!reply) throw new FleetError("outcome_unknown", "The server has no record of that request.");
		return c.json(reply, "progress" in reply ? 202 : "failure" in reply ? 422 : 200);
	}
	app.use("/api/requests/*", compress());
	app.get("/api/requests/:id", replyTo);
	app.post("/api/requests/:id", atMost(MAX_REQUEST_BYTES), async (c) => {
		const Request = z.object({ action: z.enum(Object.keys(ACTIONS) as (keyof typeof ACTIONS)[]), params: z.unknown() });
		const { action, params } = checked(Request, parseJson(await c.req.text()), "request");
		const { device } = c.var;
		requests.start(idOf(c), (report) =>
			ACTIONS[action](params as never, { ...services, device, onProgress: ({ step }) => report(step) }),
		);
		return replyTo(c);
	});

	return app.get("*", assets);
}
