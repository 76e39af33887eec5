import type { Environment } from "../../pi/environment.ts";
import type { SupervisorApi } from "../../protocol/api/supervisor.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import type { LocalFleet } from "../fleet.ts";
import type { Nursery } from "../nursery.ts";

/** What the handlers of one connection work with. Only a local client has an `env`. */
export type Context = { fleet: LocalFleet; nursery: Nursery; client: { env?: Environment } };

export type Some<Name extends keyof SupervisorApi> = Pick<Handlers<SupervisorApi>, Name>;
