import type { Logger } from "pino";
import type { Cluster } from "./cluster.ts";
import type { Credentials } from "./credentials.ts";
import type { Directory } from "./directory.ts";
import type { Fleets } from "./fleets.ts";
import type { ServerLimits } from "./limits.ts";
import type { Metrics } from "./metrics.ts";

/** What the HTTP routes and the relay share. */
export type Services = {
	cluster: Cluster;
	credentials: Credentials;
	directory: Directory;
	fleets: Fleets;
	limits: ServerLimits;
	log: Logger;
	metrics: Metrics;
};
