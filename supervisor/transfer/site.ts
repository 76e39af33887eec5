import type { PeerApi } from "../../protocol/api/supervisor.ts";
import type { Instance } from "../../protocol/instance.ts";
import type { Endpoint } from "../../protocol/peer/direct.ts";

/** One end of a transfer: this machine or another, which take the same requests. */
export type Site = {
	name: string;
	isHere: boolean;
	/** Whether what it sends may run here or elsewhere unasked: it is this machine, or an operator. */
	isTrusted: boolean;
	endpoint: Endpoint<PeerApi>;
	stamp(instance: Instance): Instance;
};

export type Sites = {
	/** This machine, when there is no name. */
	named(name: string | undefined, signal: AbortSignal): Promise<Site>;
	/** The machine that an address names, and the rest of the address. */
	of(address: string, signal: AbortSignal): Promise<{ site: Site; instance: string }>;
};
