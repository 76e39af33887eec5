// Where the server listens, and under which names a browser may reach it.
import { FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { isLoopback, parseListen } from "../../system/listen.ts";

const DEFAULT_PORT = 7434;
const WILDCARD = /^[0.:]+$/;

export type AddressOptions = { listen?: string; url?: string; tlsCert?: string; tlsKey?: string };
export type Address = { host: string; port: number; ownTls: boolean; publicOrigin?: string };

const refusal = (message: string, remedy: string) => new FleetError("bad_request", message, { remedy });

const hostInUrl = (host: string): string => (host.includes(":") ? `[${host}]` : host);

function parsePublicUrl(text: string): URL {
	const url = URL.parse(text);
	if (!url || !/^https?:$/.test(url.protocol) || url.href !== `${url.origin}/` || !/^[\w.:[\]-]+$/.test(url.host))
		throw refusal(
			`--url takes a scheme and a host, with no path, not "${oneLine(text, 80)}".`,
			"Give the page a name of its own, such as https://fleet.example.com.",
		);
	if (url.protocol === "http:" && !isLoopback(url.hostname))
		throw refusal(`${url.origin} is not loopback, so it needs TLS.`, "Use an https:// address.");
	return url;
}

/** Throws for any choice that would carry a log-in over a network in the clear. */
export function checkAddress({ listen, url, tlsCert, tlsKey }: AddressOptions): Address {
	const { host, port } = parseListen(listen, DEFAULT_PORT);
	if (!URL.canParse(`http://${hostInUrl(host)}:${port}`))
		throw refusal(`"${oneLine(host, 80)}" cannot be the host of a URL.`, "Give --listen a name or an IP address.");
	const publicUrl = url === undefined ? undefined : parsePublicUrl(url);
	const ownTls = Boolean(tlsCert || tlsKey);
	if (!isLoopback(host) && !ownTls && publicUrl?.protocol !== "https:")
		throw refusal(
			`${oneLine(host, 80)} is not loopback, so it needs TLS.`,
			"Add --tls-cert and --tls-key, or put a proxy with TLS in front and name it with --url https://HOST.",
		);
	if (WILDCARD.test(host) && !publicUrl)
		throw refusal(`${host} is not an address that a browser can open.`, "Name the one to use with --url.");
	return { host, port, ownTls, publicOrigin: publicUrl?.origin };
}

/** The first is the one for links. Any other name in a request may be a foreign site's that resolves to this machine. */
export function originsOf({ host, port, ownTls, publicOrigin }: Address): string[] {
	const names = [
		...(WILDCARD.test(host) ? [] : [hostInUrl(host)]),
		...(WILDCARD.test(host) || isLoopback(host) ? ["127.0.0.1", "localhost"] : []),
	];
	const direct = names.map((name) => new URL(`${ownTls ? "https" : "http"}://${name}:${port}`).origin);
	return [...new Set([...(publicOrigin ? [publicOrigin] : []), ...direct])];
}
