import type { Environment } from "../../pi/environment.ts";
import type { PeerApi } from "../../protocol/api/supervisor-api.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import type { InstanceFactory } from "../local/instance-factory.ts";
import type { LocalFleet } from "../local/local-fleet.ts";
import type { MachineAbilities } from "../local/machine-abilities.ts";
import type { Coordinator } from "../transfer/coordinator.ts";

/** What the handlers of one connection work with. Only a local client has an `env`. */
export type Context = {
	fleet: LocalFleet;
	factory: InstanceFactory;
	abilities: MachineAbilities;
	coordinator: Coordinator;
	client: { env?: Environment };
};

export type HandlersOf<Name extends keyof PeerApi> = Pick<Handlers<PeerApi>, Name>;
