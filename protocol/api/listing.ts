// Apart from the rest of the API, because building the rest takes `pi-fleet list` longer than getting its answer.
import * as z from "zod";
import { Instance, RunningTask } from "../instance.ts";
import type { Api } from "../peer/methods.ts";

export const Scope = z.object({ allMachines: z.boolean().optional() });

/** `repository` is a folder on the machine that is asked. In `label`, `*` stands for any text. */
const Filter = z.object({ machine: z.string(), repository: z.string(), label: z.string() }).partial();
export type Filter = z.infer<typeof Filter>;

export const LISTING_API = {
	/** The environment for the instances that this connection starts. */
	introduce: { retry: "bounded", params: z.object({ env: z.record(z.string(), z.string()) }), result: z.object({}) },
	list: {
		retry: "bounded",
		params: Scope.extend(Filter.shape),
		needs: { machine: "list-filters", repository: "list-filters", label: "list-filters" },
		result: z.object({
			instances: z.array(Instance),
			warnings: z.array(z.string()),
			/** The foreground subagents that this machine runs for parents elsewhere. */
			hosted: z.array(RunningTask).optional(),
			/** How many instances the other machines are known to have, when only this machine was listed. */
			elsewhere: z.number().optional(),
		}),
	},
} satisfies Api;
