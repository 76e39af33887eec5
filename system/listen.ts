// The flags that every server of ours takes: --listen, --tls-cert and --tls-key.
import { readFileSync } from "node:fs";
import { type ErrorCode, FleetError, messageOf } from "../protocol/errors.ts";
import { oneLine } from "../protocol/text.ts";

/** Takes HOST:PORT, or a port alone for loopback. */
export function parseListen(given: string | undefined, defaultPort: number): { host: string; port: number } {
	const listen = given ?? String(defaultPort);
	const [, bracketed, plain, port] = listen.match(/^(?:(?:\[(.+)\]|([^:]*)):)?(\d{1,5})$/) ?? [];
	if (port && Number(port) <= 65_535) return { host: bracketed || plain || "127.0.0.1", port: Number(port) };
	throw new FleetError("bad_request", `--listen takes HOST:PORT, not "${oneLine(listen, 80)}".`, {
		remedy: `Use 127.0.0.1:${defaultPort} for this machine only, or 0.0.0.0:${defaultPort} for every interface.`,
	});
}

export const isLoopback = (host: string): boolean => /^(127(\.\d+){3}|::1|\[::1\]|localhost)$/.test(host);

export function readTls(
	{ tlsCert, tlsKey }: { tlsCert?: string; tlsKey?: string },
	code: ErrorCode,
): { cert: string; key: string } | undefined {
	if (!tlsCert && !tlsKey) return undefined;
	if (!tlsCert || !tlsKey) throw new FleetError("bad_request", "--tls-cert and --tls-key go together.");
	try {
		return { cert: readFileSync(tlsCert, "utf8"), key: readFileSync(tlsKey, "utf8") };
	} catch (error) {
		throw new FleetError(code, `Cannot read the TLS files: ${messageOf(error)}.`);
	}
}
