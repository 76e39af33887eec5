// What the model says in the demonstration fleet.
import { setTimeout as sleep } from "node:timers/promises";
import type { Script } from "../scripted-model.ts";
import type { Turn } from "../scripted-turn.ts";

export const TASKS = {
	discounts: "Add discount codes to the cart. WELCOME takes 10% off.",
	release: "Prepare version 2.4.0 and publish it.",
	lookup: "Make price lookups faster.",
	docs: "Describe the cart in the README.",
	audit: "Audit the dependencies for unused code.",
	soak: "Run the checkout load test, and report the slowest step.",
};

type Step = (turn: Turn) => unknown;

const call =
	(tool: string, args: object, thought?: string): Step =>
	(turn) => {
		if (thought) turn.think(thought);
		turn.callTool(tool, args);
	};
const edit = (path: string, ...pairs: [string, string][]) =>
	call("edit", { path, edits: pairs.map(([oldText, newText]) => ({ oldText, newText })) });
const say =
	(text: string): Step =>
	async (turn) => {
		for (const piece of text.match(/(\S+\s*){1,3}/g) ?? []) {
			turn.say(piece);
			await sleep(25);
		}
		turn.finish();
	};

const SUMMARY = `Discount codes now work, and totals stay in whole cents.

- \`WELCOME\` takes **10%** off.
- An unknown code changes nothing.

\`\`\`js
cart.code = "WELCOME";
total(cart); // 1169, was 1299
\`\`\``;
const DISCOUNTS = `const RATES = { WELCOME: 0.1 };

export function discounted(cents, code) {
  const rate = RATES[code] ?? 0;
  return cents * (1 - rate);
}
`;
const FIND = "  return PRICES.find((one) => one.sku === sku).cents;";
const OPENING = "export function priceOf";
const LOOKUPS: Step[] = [
	edit(
		"src/prices.js",
		[OPENING, `const BY_SKU = new Map(\n  PRICES.map((p) => [p.sku, p]),\n);\n\n${OPENING}`],
		[FIND, "  return BY_SKU.get(sku).cents;"],
	),
	edit(
		"src/prices.js",
		[OPENING, `const cache = {};\n\n${OPENING}`],
		[
			FIND,
			"  cache[sku] ??= PRICES.find(\n    (one) => one.sku === sku,\n  );\n  if (!cache[sku]) return 0;\n  return cache[sku].cents;",
		],
	),
];
const SCOUTS = [
	{ agent: "general", task: "Find every caller of total()." },
	{ agent: "general", task: "Find how prices are rounded." },
];

/** Each is the model's steps for a prompt that holds the key. */
const STEPS: Record<string, Step[]> = {
	"Find every caller": [say("Only `test/cart.test.js` calls it.")],
	"Find how prices": [say("They are whole cents, and nothing rounds them.")],
	[TASKS.discounts]: [
		call(
			"subagent",
			{ tasks: SCOUTS },
			"The total is the one place where a code can apply. I should see who relies on it.",
		),
		call("write", { path: "src/discounts.js", content: DISCOUNTS }),
		edit(
			"src/cart.js",
			["import { priceOf }", 'import { discounted } from "./discounts.js";\nimport { priceOf }'],
			["return sum;", "return discounted(sum, cart.code);"],
		),
		say("The cart now applies its code to the total."),
	],
	"charges whole cents": [
		edit("src/discounts.js", ["cents * (1 - rate)", "Math.round(cents * (1 - rate))"]),
		say(SUMMARY),
	],
	[TASKS.release]: [
		call("bash", { command: "echo release 2.4.0" }),
		(turn) => say(turn.toolResult?.includes("said no") ? "I have not published it." : "Version 2.4.0 is out.")(turn),
	],
	[TASKS.lookup]: [
		(turn) => LOOKUPS[turn.request.model === "small" ? 1 : 0]?.(turn),
		(turn) =>
			say(turn.request.model === "small" ? "Each price is cached at first use." : "Prices are now indexed by SKU.")(
				turn,
			),
	],
	[TASKS.docs]: [(turn) => turn.fail(400, "The provider refused the request.")],
	[TASKS.audit]: [call("read", { path: "package.json" }), say("The shop has no dependencies, so none is unused.")],
	[TASKS.soak]: [
		call("bash", { command: 'for n in $(seq 600); do echo "batch $n ok"; sleep 3; done' }),
		say("No step was slow."),
	],
	"Address these review comments": [
		call("bash", { command: "printf '\\nReviewed.\\n' >> README.md" }),
		say("I am a scripted model, so I only added a line to the README. A real one would act on each comment."),
	],
	"": [
		call("bash", { command: "echo '- One more thing to do.' >> NOTES.md" }, "The script has no answer to this."),
		say("I am a scripted model, so I answer every task by adding a line to `NOTES.md`. Everything else here is real."),
	],
};

/** How many tools the model has called since the latest prompt. */
function callsSincePrompt(turn: Turn): number {
	const all = turn.textsOf("user", "tool");
	return all.length - 1 - all.lastIndexOf(turn.prompt);
}

export function webScript(): Script {
	let hasFailed = false;
	return (turn) => {
		const key = Object.keys(STEPS).find((text) => turn.prompt.includes(text) && !(text === TASKS.docs && hasFailed));
		hasFailed ||= key === TASKS.docs;
		turn.usage = { prompt_tokens: 42_000, completion_tokens: 900 };
		return (STEPS[key ?? ""]?.[callsSincePrompt(turn)] ?? say("Done."))(turn);
	};
}
