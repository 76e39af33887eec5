import { clampThinkingLevel } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { MODEL_FAMILIES, type Role } from "../../pi/roles/role.ts";
import { spelledAs } from "../../pi/roles/spelling.ts";
import { THINKING_LEVELS } from "../../protocol/instance.ts";
import { refusal } from "../failure.ts";

type Model = NonNullable<ExtensionContext["model"]>;
type Wishes = { model?: string; thinking?: string };

export type ModelChoice = {
	/** provider/id */
	model: string;
	modelFrom: "agent" | "item" | "call" | "preferred" | "parent";
	thinking: string;
	thinkingFrom: "item" | "call" | "parent";
};

export const fullId = ({ provider, id }: Model): string => `${provider}/${id}`;

/** Whether `name` is the model's full id, its bare id, or `provider/*`. */
const names = (name: string, model: Model): boolean =>
	[fullId(model), model.id, `${model.provider}/*`].some((id) => id.toLowerCase() === name.toLowerCase());

/** The models that a child may run on. Names are matched here, since Pi's --model would accept almost anything. */
export class Models {
	readonly usable: Model[];
	readonly #available: Model[];
	readonly #parent: Model | undefined;

	constructor(ctx: ExtensionContext, allowed: string[] | undefined) {
		this.#parent = ctx.model;
		const available = ctx.modelRegistry.getAvailable();
		// Pi runs on an id that it does not list, if it knows the provider.
		const isListed = !ctx.model || available.some((model) => ctx.model && fullId(model) === fullId(ctx.model));
		this.#available = isListed || !ctx.model ? available : [...available, ctx.model];
		this.usable = this.#available.filter((model) => allowed?.some((name) => names(name, model)) ?? true);
	}

	choose(role: Role, item: Wishes, call: Wishes, parentThinking: string): ModelChoice {
		const preferred = role.preferredModels.map((name) => this.#find(name, this.usable)).find(Boolean);
		const candidates = [
			["agent", role.model],
			["item", item.model?.trim()],
			["call", call.model?.trim()],
			["preferred", preferred && fullId(preferred)],
			["parent", this.#parent && fullId(this.#parent)],
		] as const;
		const [modelFrom, name = ""] = candidates.find(([, found]) => found) ?? ["parent"];
		const model = this.#find(name, this.usable);
		if (!model) {
			const problem = this.#find(name, this.#available) ? "is not in piSubagents.allowedModels" : "is not available";
			const some = this.usable.slice(0, 10).map(fullId).join(", ") || "none";
			throw refusal(
				`The ${modelFrom}'s model "${name}" ${problem}, so ${role.name} cannot run.`,
				`Usable models include: ${some}. subagent_list with includeModels shows them all.`,
			);
		}

		const [itemLevel, callLevel] = [item, call].map(({ thinking }) => (thinking ? levelOf(thinking) : undefined));
		const thinking = clampThinkingLevel(model, itemLevel ?? callLevel ?? levelOf(parentThinking));
		const thinkingFrom = itemLevel ? "item" : callLevel ? "call" : "parent";
		return { model: fullId(model), modelFrom, thinking, thinkingFrom };
	}

	/** Of several matches, the parent's provider wins, then the newest version. */
	#find(name: string, among: Model[]): Model | undefined {
		const exact = among.find((model) => fullId(model) === name);
		const family = spelledAs(name, MODEL_FAMILIES);
		const matches = among
			.filter((model) => (family ? model.id.includes(family) : !name.endsWith("*") && names(name, model)))
			.sort((a, b) => undated(b).localeCompare(undated(a), "en", { numeric: true }));
		return exact ?? matches.find(({ provider }) => provider === this.#parent?.provider) ?? matches[0];
	}
}

const undated = ({ id }: Model): string => id.replace(/-\d{8}/, "");

function levelOf(thinking: string) {
	const level = spelledAs(thinking, THINKING_LEVELS);
	if (level) return level;
	throw refusal(`"${thinking}" is not a thinking level.`, `Use one of: ${THINKING_LEVELS.join(", ")}.`);
}
