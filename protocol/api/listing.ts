// Apart from the rest of the API, because building the rest takes `pi-fleet list` longer than getting its answer.
import * as z from "zod";
import { Instance } from "../instance.ts";
import type { Api } from "../peer/methods.ts";

export const Scope = z.object({ allMachines: z.boolean().optional() });

export const LISTING_API = {
	/** The environment for the instances that this connection starts. */
	introduce: { retry: "bounded", params: z.object({ env: z.record(z.string(), z.string()) }), result: z.object({}) },
	list: {
		retry: "bounded",
		params: Scope,
		result: z.object({ instances: z.array(Instance), warnings: z.array(z.string()) }),
	},
} satisfies Api;
