// The token is not a cookie, because a browser sends a cookie to every port of a host, and agents run servers on those.
import { signal } from "@preact/signals";
import type { Failure } from "../../../protocol/errors.ts";
import { stored } from "../state/stored.ts";

export const token = stored<string | null>("token", null);
/** Why the page is asking for a link. */
export const loginFailure = signal<Failure | undefined>(undefined);
export const isLoggingIn = signal(false);

const SYSTEMS = { iPhone: /iPhone/, iPad: /iPad/, Android: /Android/, Mac: /Mac/, Windows: /Windows/, Linux: /Linux/ };
const BROWSERS = { Edge: /Edg/, Firefox: /Firefox|FxiOS/, Chrome: /Chrome|CriOS/, Safari: /Safari/ };
const nameIn = (names: Record<string, RegExp>) =>
	Object.entries(names).find(([, pattern]) => pattern.test(navigator.userAgent))?.[0];

export const authorization = () => ({ authorization: `Bearer ${token.peek()}` });

export function loggedOut(): void {
	loginFailure.value = { code: "not_logged_in", message: "This device was logged out.", remedy: "" };
	token.value = null;
}

/** Undefined if the server cannot say. */
export async function hasSession(): Promise<boolean | undefined> {
	const options = { headers: authorization(), signal: AbortSignal.timeout(10_000) };
	const response = await fetch("/api/session", options).catch(() => undefined);
	return response?.status === 401 ? false : response?.ok || undefined;
}

/** A device that is logged in already leaves the link unused. */
export async function logIn(link: string): Promise<void> {
	isLoggingIn.value = true;
	try {
		if (token.value && (await hasSession())) return;
		const name = `${nameIn(BROWSERS) ?? "A browser"} on ${nameIn(SYSTEMS) ?? "another system"}`;
		const body = JSON.stringify({ secret: link.trim().replace(/^.*login=/, ""), name });
		const { result = null, failure } = await (await fetch("/api/login", { method: "POST", body })).json();
		loginFailure.value = failure && { ...failure, remedy: failure.code === "not_logged_in" ? "" : failure.remedy };
		token.value = result;
	} catch {
		const remedy = "Check your connection and that `pi-fleet web` is running, then open the link again.";
		loginFailure.value = { code: "disconnected", message: "The server did not answer.", remedy };
	} finally {
		isLoggingIn.value = false;
	}
}

/** Takes a link's secret out of the address bar and the history before using it. */
export function logInFromAddress(): void {
	if (!location.hash.startsWith("#login=")) return;
	const link = location.hash;
	history.replaceState(null, "", "/");
	void logIn(link);
}
