// Everything a local client may ask of its supervisor.
import * as z from "zod";
import { Instance } from "../instance.ts";
import type { Api } from "../peer/methods.ts";
import { Environment } from "./agent.ts";
import { Changes, INSTANCE_API } from "./instances.ts";

const nothing = z.object({});

export const SUPERVISOR_API = {
	...INSTANCE_API,
	/** The environment for the instances that this connection starts. */
	introduce: { params: z.object({ env: Environment }), result: nothing },
	list: { params: nothing, result: z.object({ instances: z.array(Instance), warnings: z.array(z.string()) }) },
	/** Every instance, then those that changed. A slow reader gets fewer, larger batches. */
	watch: { params: nothing, item: Changes },
	shutdown: {
		params: z.object({ stopInstances: z.boolean() }),
		result: z.object({ pid: z.number(), started: z.string(), leftRunning: z.number() }),
	},
} satisfies Api;
export type SupervisorApi = typeof SUPERVISOR_API;
