// `init` and `join`. Each creates a new key for this machine, and writes nothing unless it succeeds.
import * as z from "zod";
import { callPinned } from "../../mesh/channel/channels.ts";
import { foundRoster } from "../../mesh/pairing/admin.ts";
import { decodeToken, ticketOf } from "../../mesh/pairing/invite-token.ts";
import { idOf, Membership } from "../../mesh/pairing/membership.ts";
import { radiusBase } from "../../mesh/radius-url.ts";
import { MachineName, type SignedRoster } from "../../mesh/roster.ts";
import type { RadiusAccess } from "../../protocol/api/membership.ts";
import { FleetError, hasCode } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { accessTo } from "../net/address.ts";
import { type LinkTiming, RelayLink } from "../relay/link.ts";

export type PairingOptions = {
	file: string;
	env: NodeJS.ProcessEnv;
	timing: LinkTiming & { handshakeMs: number };
	signal: AbortSignal;
};
export type InitRequest = { name: string; radiusUrls: string[]; apiKey?: string };
export type JoinRequest = { name: string; token: string };

export async function createFleet(request: InitRequest, options: PairingOptions): Promise<Membership> {
	const name = checkedName(request.name);
	const identity = await newIdentity();
	const id = idOf(identity);
	const { adminKey, roster } = foundRoster(id, [{ id, name, role: "operator" }]);
	const access = await enrolAtRadius(roster.signed, request, options);
	return Membership.create(options.file, { ...access, identity, adminKey, roster: roster.signed });
}

/** Makes a fleet known to its radius, if it has one. */
export async function enrolAtRadius(
	roster: SignedRoster,
	request: Omit<InitRequest, "name">,
	{ env, timing }: Pick<PairingOptions, "env" | "timing">,
): Promise<RadiusAccess> {
	const radiusUrls = [...new Set(request.radiusUrls.map(radiusBase))];
	if (radiusUrls.length === 0) return { radiusUrls, grant: "" };
	const apiKey = (request.apiKey || env.PI_RADIUS_API_KEY)?.trim();
	if (!apiKey) throw new FleetError("credential_refused", "Enrolling a fleet needs radius's API key, and none is set.");
	const { RadiusClient } = await import("../net/radius-client.ts");
	const { grant } = await firstThatWorks(radiusUrls, (url) => {
		const client = new RadiusClient(accessTo(url, apiKey), env, timing.connectMs);
		return client.ask("fleets/enrol", { roster }, z.object({ grant: z.string() })).finally(() => client.close());
	});
	return { radiusUrls, grant };
}

export async function joinFleet(
	request: JoinRequest,
	{ file, env, timing, signal }: PairingOptions,
): Promise<Membership> {
	const name = checkedName(request.name);
	const { radiusUrls, inviter, secret, expiresAtMs } = decodeToken(request.token);
	const identity = await newIdentity();
	const introduce = () => ({ type: "visit", ticket: ticketOf(secret) }) as const;
	let link: RelayLink | undefined;
	try {
		link = await firstThatWorks(radiusUrls, (url) => RelayLink.open(url, { env, timing, introduce }, signal));
		const to = { id: inviter, name: "the inviting machine" };
		const hello = { type: "join", secret, name } as const;
		const { welcome } = await callPinned(link.dial(inviter), identity, to, hello, timing.handshakeMs);
		return Membership.create(file, { radiusUrls, grant: welcome.grant, identity, roster: welcome.roster });
	} catch (error) {
		// The inviter decides whether the invite has expired. Our own clock only chooses the error message.
		if (!hasCode(error, "bad_invite") || Date.now() < expiresAtMs) throw error;
		throw new FleetError("invite_expired", `This invite expired at ${new Date(expiresAtMs).toISOString()}.`);
	} finally {
		link?.close();
	}
}

export function checkedName(name: string): string {
	if (MachineName.safeParse(name).success) return name;
	throw new FleetError("bad_machine_name", `"${oneLine(name, 80)}" cannot be the name of a machine.`);
}

export const newIdentity = async () => (await import("../../mesh/channel/create-identity.ts")).createIdentity();

/** If every URL fails, throws a refusal in preference to "unreachable", because a refusal tells the user more. */
async function firstThatWorks<T>(urls: string[], attempt: (url: string) => Promise<T>): Promise<T> {
	const errors: unknown[] = [];
	for (const url of urls) {
		try {
			return await attempt(url);
		} catch (error) {
			errors.push(error);
		}
	}
	const refusal = errors.find((error) => !hasCode(error, "radius_unreachable"));
	throw refusal ?? errors[0] ?? new FleetError("bad_radius_url", "No radius URL was given.");
}
