import type { Environment } from "../../pi/environment.ts";
import type { PeerApi } from "../../protocol/api/supervisor-api.ts";
import type { Feature } from "../../protocol/features.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import type { InstanceFactory } from "../local/instance-factory.ts";
import type { LocalFleet } from "../local/local-fleet.ts";
import type { MachineAbilities } from "../local/machine-abilities.ts";

/** What the handlers of one connection work with. Only a local client has an `env`, and only an operator a `machineId`. `has` tells its features. */
export type Context = {
	fleet: LocalFleet;
	factory: InstanceFactory;
	abilities: MachineAbilities;
	client: { env?: Environment; machineId?: string; has(feature: Feature): boolean };
};

export type HandlersOf<Name extends keyof PeerApi> = Pick<Handlers<PeerApi>, Name>;
