/** Where presence requests go, and the bearer credential they carry. `base` ends with a slash. */
export type Access = { base: string; token: string };

export const accessTo = (origin: string, token: string): Access => ({ base: `${origin}/v1/`, token });

/** The proxy that the environment names for `target`, unless `no_proxy` exempts it. */
export function proxyFor(target: URL, env: NodeJS.ProcessEnv): URL | undefined {
	const setting = (name: string) => env[name] || env[name.toUpperCase()];
	const secure = target.protocol === "https:";
	const proxy = (secure && setting("https_proxy")) || setting("http_proxy");
	const names = [target.hostname, hostnameOf(target), hostAndPort(target)];
	const exempt = (setting("no_proxy") ?? "")
		.toLowerCase()
		.split(/[\s,]+/)
		.filter(Boolean)
		.map((entry) => entry.replace(/^\*?\./, ""))
		.some((entry) => entry === "*" || names.some((name) => name === entry || name.endsWith(`.${entry}`)));
	return proxy && !exempt ? new URL(proxy.includes("://") ? proxy : `http://${proxy}`) : undefined;
}

/** Without the brackets of an IPv6 address. */
export const hostnameOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, "");

export const hostAndPort = (url: URL): string =>
	`${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`;
