import * as z from "zod";
import { askPi } from "./ask-pi.ts";
import type { Environment } from "./environment.ts";
import type { PiProgram } from "./locate.ts";

const ProviderAccess = z.object({
	/** The one that Pi chose, as provider/id. */
	model: z.string().optional(),
	/** That model's and the fallback's, where Pi has credentials for them. `source` often names a variable. */
	providers: z.array(
		z.object({
			id: z.string(),
			key: z.string().optional(),
			env: z.record(z.string(), z.string()),
			source: z.string().optional(),
			urls: z.array(z.string()),
		}),
	),
});
export type ProviderAccess = z.infer<typeof ProviderAccess>;

/** What a Pi that is started with `args` needs in order to reach its model. */
export async function providerAccess(pi: PiProgram, env: Environment, args: string[], fallbackModel = "") {
	const question = { extension: "pi/provider-access-extension.ts", statusKey: "pi-fleet:access", args };
	return ProviderAccess.parse(await askPi(pi, { ...env, PI_FLEET_FALLBACK_MODEL: fallbackModel }, question));
}
