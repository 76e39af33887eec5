import type { Environment } from "../../pi/environment.ts";
import { whyStartsAreCold } from "../../pi/launcher/cold-starts.ts";
import { locatePi } from "../../pi/locate.ts";
import { offersModel, type UsableModels, usableModels } from "../../pi/usable-models.ts";
import type { Abilities } from "../../protocol/api/machines.ts";
import { type Failure, FleetError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/text.ts";
import { checkGit } from "../../workspace/git/git.ts";
import { environmentFor } from "../instance/plan-launch.ts";
import { RUNNING_BUILD } from "../running-build.ts";
import type { LocalFleet } from "./local-fleet.ts";

const NO_MODELS: UsableModels = { models: [], builtInProviders: [] };

/** What this machine can run. Listing models takes starting a Pi, so the last list is kept. */
export class MachineAbilities {
	readonly #fleet: LocalFleet;
	#usable = NO_MODELS;

	constructor(fleet: LocalFleet) {
		this.#fleet = fleet;
	}

	async abilities(clientEnv: Environment | undefined, signal: AbortSignal): Promise<Abilities> {
		const problems: Failure[] = [];
		const orNote = <T>(work: Promise<T>) =>
			work.catch((error) => void problems.push(FleetError.from(error).toFailure()));
		const env = await orNote(environmentFor(clientEnv, () => this.#fleet.config));
		const pi = env && (await orNote(locatePi(env)));
		const [usable, gitVersion] = await Promise.all([
			env && pi && orNote(usableModels(pi, env)),
			orNote(checkGit(signal)),
		]);
		this.#usable = usable ?? NO_MODELS;
		const { models } = this.#usable;
		const coldStarts = pi && whyStartsAreCold(pi, this.#fleet.config.warmSpares, this.#fleet.paths.config);
		return {
			...RUNNING_BUILD,
			piVersion: pi?.version,
			gitVersion,
			models,
			problems,
			coldStarts,
			room: env && this.#fleet.room,
		};
	}

	/** A remembered yes is enough: if it is out of date, the start fails just as cleanly, only later. */
	async requireModel(model: string | undefined, clientEnv: Environment | undefined): Promise<void> {
		const env = await environmentFor(clientEnv, () => this.#fleet.config);
		const pi = await locatePi(env);
		if (offersModel(this.#usable, model ?? "")) return;
		this.#usable = await usableModels(pi, env);
		if (offersModel(this.#usable, model ?? "")) return;
		const some = this.#usable.models.slice(0, 5).join(", ");
		throw new FleetError("model_unavailable", oneLine(`${this.#fleet.machine} cannot use ${model ?? "any model"}.`), {
			remedy: `Credentials never travel. Set the key there, or choose another with --model${some && `, such as ${some}`}.`,
		});
	}
}
