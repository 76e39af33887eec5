import { clampThinkingLevel } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { isFamilyName, modelWishes, preferredModel } from "../../pi/roles/model-preference.ts";
import { MODEL_FAMILIES, type Role } from "../../pi/roles/role.ts";
import { spelledAs } from "../../pi/roles/spelling.ts";
import { THINKING_LEVELS } from "../../protocol/instance.ts";
import { refusal } from "../describe-failure.ts";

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

/** The models that a child may run on. Names are matched here, since Pi's --model takes any part of an id for the whole. */
export class Models {
	readonly usable: Model[];
	readonly #available: Model[];
	readonly #parent: Model | undefined;
	readonly #isAllowed: (model: Model) => boolean;

	constructor(ctx: ExtensionContext, allowed: string[] | undefined) {
		this.#parent = ctx.model;
		const available = ctx.modelRegistry.getAvailable();
		// Pi runs on an id that it does not list, if it knows the provider.
		const isListed = !ctx.model || available.some((model) => ctx.model && fullId(model) === fullId(ctx.model));
		this.#available = isListed || !ctx.model ? available : [...available, ctx.model];
		this.#isAllowed = (model) => allowed?.some((name) => names(name, model)) ?? true;
		this.usable = this.#available.filter(this.#isAllowed);
	}

	choose(role: Role, item: Wishes, call: Wishes, parentThinking: string): ModelChoice {
		const { pin, kinds } = this.wishesOf(role);
		// An allowedModels without the parent's provider is the user's own choice of another.
		const allowsParent = this.usable.some(({ provider }) => provider === this.#parent?.provider);
		const parent = this.#parent && fullId(this.#parent);
		const preferred = preferredModel(kinds, this.usable.map(fullId), allowsParent ? parent : undefined);
		const candidates = [
			["agent", pin],
			["item", item.model?.trim()],
			["call", call.model?.trim()],
			["preferred", preferred],
			["parent", parent],
		] as const;
		const [modelFrom, name = ""] = candidates.find(([, found]) => found) ?? ["parent"];
		const known = this.#find(name, this.#available) ?? this.#unlisted(name);
		const model = this.#find(name, this.usable) ?? (known && this.#isAllowed(known) ? known : undefined);
		if (!model) {
			const problem = known ? "is not in piSubagents.allowedModels" : "is not available";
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

	wishesOf(role: Role): ReturnType<typeof modelWishes> {
		return modelWishes(role, this.#available.map(fullId));
	}

	/** False for an id that only its provider can vouch for. */
	lists(name: string): boolean {
		return this.#available.some((model) => fullId(model) === name);
	}

	/** The model with that id, else the best of that family. Of several, the parent's provider wins. */
	#find(name: string, among: Model[]): Model | undefined {
		const withId = (id: string | undefined) => among.find((model) => fullId(model) === id);
		const matches = name.endsWith("*") ? [] : among.filter((model) => names(name, model));
		const exact = withId(name) ?? matches.find(({ provider }) => provider === this.#parent?.provider) ?? matches[0];
		if (!isFamilyName(name) || this.#available.some((model) => names(name, model))) return exact;
		const ids = among.map(fullId);
		const atHome = preferredModel([name], ids, this.#parent && fullId(this.#parent));
		if (atHome || !spelledAs(name, MODEL_FAMILIES)) return withId(atHome);
		// A call that names a well-known family asks for that vendor, but not for another region of the parent's provider.
		const elsewhere = ids.filter((id) => !id.startsWith(`${this.#parent?.provider}/`));
		return withId(preferredModel([name], elsewhere, undefined));
	}

	/** Pi runs provider/id for a provider that it knows, unless it can take the text for a part of some listed model. */
	#unlisted(name: string): Model | undefined {
		const [, prefix, id] = name.match(/^([^/]+)\/([^*]+)$/) ?? [];
		const siblings = this.#available.filter(({ provider }) => provider.toLowerCase() === prefix?.toLowerCase());
		const contains = (model: Model, text: string) =>
			[model.id, model.name].some((whole) => whole.toLowerCase().includes(text.toLowerCase()));
		if (!id || !siblings[0] || new RegExp(`:(${THINKING_LEVELS.join("|")})$`).test(id)) return undefined;
		if (siblings.some((model) => contains(model, id)) || this.#available.some((model) => contains(model, name)))
			return undefined;
		// Pi fits the thinking level to the model when the child starts.
		return { ...siblings[0], id, reasoning: true, thinkingLevelMap: { xhigh: "xhigh", max: "max" } };
	}
}

function levelOf(thinking: string) {
	const level = spelledAs(thinking, THINKING_LEVELS);
	if (level) return level;
	throw refusal(`"${thinking}" is not a thinking level.`, `Use one of: ${THINKING_LEVELS.join(", ")}.`);
}
