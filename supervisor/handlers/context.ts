import type { Environment } from "../../pi/environment.ts";
import type { PeerApi } from "../../protocol/api/supervisor-api.ts";
import type { Link } from "../../protocol/peer/link.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import type { InstanceFactory } from "../local/instance-factory.ts";
import type { LocalFleet } from "../local/local-fleet.ts";
import type { MachineAbilities } from "../local/machine-abilities.ts";

/** What the handlers of one connection work with. Only a local client has an `env`, and only an operator a `machineId`. */
export type Context = {
	fleet: LocalFleet;
	factory: InstanceFactory;
	abilities: MachineAbilities;
	client: { env?: Environment; machineId?: string } & Pick<Link, "has" | "delivered">;
};

export type HandlersOf<Name extends keyof PeerApi> = Pick<Handlers<PeerApi>, Name>;
