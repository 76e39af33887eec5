import type { AgentPackage } from "../pi/roles/catalog.ts";

/** Every installed copy of pi-fleet shares this root, so its key and shape are fixed. A new shape takes a new key. */
const ROOT = Symbol.for("pi-fleet.agent-registry.v1");
type Root = { readonly version: 1; readonly sessions: WeakMap<object, Map<symbol, AgentPackage>> };

/** One session's registrations, by token. */
export function registrationsOf(sessionManager: object): Map<symbol, AgentPackage> {
	const host = globalThis as { [ROOT]?: Root };
	host[ROOT] ??= Object.freeze<Root>({ version: 1, sessions: new WeakMap() });
	const registrations = host[ROOT].sessions.get(sessionManager) ?? new Map();
	host[ROOT].sessions.set(sessionManager, registrations);
	return registrations;
}
