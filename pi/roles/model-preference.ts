// Turns a kind of model, such as "sonnet" or "claude-haiku-4-5", into one provider's id for it.
import type { Role } from "./role.ts";

/** Bedrock puts the region that serves a model before its vendor, as in eu.anthropic.claude-sonnet-5. */
const REGION = /^([a-z]{2}|apac|global|us-gov)\.(?=[a-z]+\.)/;
const ARN_REGION = /^arn:[\w-]+:bedrock:(us-gov|[a-z]+)-/;
/** Dates, Bedrock's revisions and the like, which say nothing about the kind of model. */
const STAMPS = /-(\d{8}|\d{4}-\d\d-\d\d|latest)\b|-v\d+:\d+$|(?<=\d)-v\d+$|@\w+$/g;
/** Words in the ids of variants that Pi lists and that cannot hold a conversation with tools. */
const CANNOT_CHAT =
	/^(batch|embed\w*|rerank\w*|tts|audio|transcribe|whisper|realtime|live|image|moderation|\w*guard|research)$/;

type Parsed = { name: string; provider: string; id: string; region: string | undefined; words: string[] };

const wordsOf = (id: string): string[] =>
	id
		.toLowerCase()
		.replace(REGION, "")
		.replace(STAMPS, "")
		.match(/[a-z\d]+/g) ?? [];

/**
 * Where a provider serves the model. An ARN names an AWS region, and an inference profile's ARN ends with the
 * profile's id. Ollama lists its hosted models among the local ones.
 */
function regionOf(id: string): string | undefined {
	if (/[:-]cloud$/.test(id)) return "cloud";
	const area = id.match(ARN_REGION)?.[1];
	return (area ? id.replace(/.*\//, "") : id).match(REGION)?.[1] ?? (area === "ap" ? "apac" : area);
}

function parse(name: string): Parsed {
	const [provider = "", ...rest] = name.split("/");
	const id = rest.join("/");
	return { name, provider, id, region: regionOf(id), words: wordsOf(id) };
}

const isNumber = (word: string): boolean => /^\d+$/.test(word);
const versionOf = (words: string[]): string => words.filter(isNumber).join(".");

/** Whether `name` has neither a provider nor a version, as "fable" and "gemini-flash" have not. */
export const isFamilyName = (name: string): boolean => /^[a-z]+([ _-][a-z]+)*$/i.test(name);

function bestMatch(kind: string, models: Parsed[]): Parsed | undefined {
	const wanted = wordsOf(kind.replace(/.*\//, ""));
	const isExact = ({ name, id }: Parsed) => [name, id].some((text) => text.toLowerCase() === kind.toLowerCase());
	const extraWords = ({ words }: Parsed) => words.filter((word) => !isNumber(word) && !wanted.includes(word));
	const matches = models.filter(
		(model) =>
			wanted.length > 0 &&
			wanted.every((word) => model.words.includes(word)) &&
			(!wanted.some(isNumber) || versionOf(wanted) === versionOf(model.words)) &&
			!model.words.includes("batch") &&
			!extraWords(model).some((word) => CANNOT_CHAT.test(word)),
	);
	// The plain model comes before variants such as -fast and :free, and an alias before its dated snapshots.
	matches.sort(
		(a, b) =>
			extraWords(a).length - extraWords(b).length ||
			versionOf(b.words).localeCompare(versionOf(a.words), "en", { numeric: true }) ||
			a.id.length - b.id.length,
	);
	return matches.find(isExact) ?? matches[0];
}

/**
 * The best of `usable` for the first of `kinds` that has one. Models are named provider/id.
 * With a `parent`, only its provider and region count, so that a preference never sends code somewhere new.
 */
export function preferredModel(
	kinds: readonly string[],
	usable: readonly string[],
	parent: string | undefined,
): string | undefined {
	const home = parent === undefined ? undefined : parse(parent);
	const models = usable
		.map(parse)
		.filter(({ provider, region }) => !home || (provider === home.provider && region === home.region));
	return kinds.map((kind) => bestMatch(kind, models)).find(Boolean)?.name;
}

/** A role's `model` is a preference when it could be a family's name, and no model has it for an id. */
export function modelWishes(
	{ model, preferredModels }: Pick<Role, "model" | "preferredModels">,
	available: readonly string[],
): { pin: string | undefined; kinds: string[] } {
	const isId = (name: string) => available.some((found) => parse(found).id.toLowerCase() === name.toLowerCase());
	return model && isFamilyName(model) && !isId(model)
		? { pin: undefined, kinds: [model, ...preferredModels] }
		: { pin: model, kinds: preferredModels };
}
