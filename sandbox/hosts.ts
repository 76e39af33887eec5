// A host that a sandbox may reach is `NAME` or `NAME:PORT`, and `*` in the name stands for any text.
import { matches } from "../system/sandbox/confine.ts";

const WEB_PORTS = [80, 443];
const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];
/** Lower ports cannot be opened inside a sandbox. */
const FIRST_OPEN_PORT = 1024;
const HOST = /^([\w*.-]+|\[[\da-f:]+\])(?::([1-9]\d{0,4}))?$/;

function parseHost(host: string): { name: string; ports: number[] } | undefined {
	const [, name, port] = HOST.exec(host.toLowerCase()) ?? [];
	return name && !(Number(port) > 65535) ? { name, ports: port ? [Number(port)] : WEB_PORTS } : undefined;
}

/** Why `host` cannot be allowed, as words that follow it. */
export function problemWithHost(host: string): string | undefined {
	const { name = "", ports = [] } = parseHost(host) ?? {};
	if (!name) return "is not a host such as registry.npmjs.org, *.github.com or localhost:5432";
	const isTooLow = LOOPBACK.includes(name) && ports.some((port) => port < FIRST_OPEN_PORT);
	return isTooLow ? `needs a port of ${FIRST_OPEN_PORT} or more, as in localhost:5432` : undefined;
}

const parseAll = (hosts: string[]) => hosts.flatMap((host) => parseHost(host) ?? []);

export const allowsHost = (hosts: string[], hostname: string, port: number): boolean =>
	parseAll(hosts).some(({ name, ports }) => ports.includes(port) && matches(name, hostname.toLowerCase()));

/** Programs do not use a proxy for loopback, so each of these ports is opened inside too. */
export function loopbackPorts(hosts: string[]): number[] {
	const ports = parseAll(hosts).flatMap(({ name, ports }) => (LOOPBACK.includes(name) ? ports : []));
	return [...new Set(ports)].filter((port) => port >= FIRST_OPEN_PORT);
}

/** The value that would allow a connection. */
export const settingFor = (hostname: string, port: number): string =>
	WEB_PORTS.includes(port) ? hostname : `${hostname}:${port}`;

/** The host of a provider's URL. A `{placeholder}` in it, such as for a region, stands for any text. */
export function hostOfUrl(url: string): string | undefined {
	return URL.parse(url.replace(/\{\w+\}/g, "*"))?.host || undefined;
}
