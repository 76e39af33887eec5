// What the runner and the entry tell each other.
import type { Order } from "../../system/sandbox/confine.ts";

/** Where the private folder appears. Nothing is mounted below it, so a link that a command leaves there misleads nobody. */
export const PRIVATE_FOLDER = "/sandbox";

/** `ports` are those of the machine's loopback that are allowed. `inHome` are the visible paths below the user's `home`. */
export type EntryOrder = { command: Order["command"]; ports: number[]; home: string; inHome: string[] };

/** Comes with a listening socket: for one of `ports`, or last and without a port, for the proxy. */
export type Listening = { port?: number };
