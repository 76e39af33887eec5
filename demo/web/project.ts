// The small shop that the demonstration fleet works on.
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { ScratchHome } from "../scratch-home.ts";

export const CHECK = "node --test";

const FILES = {
	"package.json": '{ "name": "shop", "type": "module" }\n',
	"README.md": "# Shop\n\nA cart, and its prices.\n",
	"src/cart.js": `import { priceOf } from "./prices.js";

export function total(cart) {
  let sum = 0;
  for (const item of cart.items) {
    sum += priceOf(item.sku) * item.count;
  }
  return sum;
}
`,
	"src/prices.js": `const PRICES = [
  { sku: "tea", cents: 450 },
  { sku: "mug", cents: 1299 },
];

export function priceOf(sku) {
  return PRICES.find((one) => one.sku === sku).cents;
}
`,
	"test/cart.test.js": `import assert from "node:assert";
import test from "node:test";
import { total } from "../src/cart.js";

const items = [{ sku: "mug", count: 1 }];

test("adds up the items", () => assert.equal(total({ items }), 1299));
test("charges whole cents", () => assert.ok(Number.isInteger(total({ items, code: "WELCOME" }))));
`,
};

/** Has Pi ask before a release, as a user's own extension might. */
const GUARD = `module.exports = (pi) =>
	pi.on("tool_call", async ({ input }, { ui }) => {
		if (!input.command?.includes("release")) return undefined;
		const isAllowed = await ui.confirm("Publish version 2.4.0?", "The tests pass, and the changelog is written.");
		return isAllowed ? undefined : { block: true, reason: "The user said no." };
	});
`;

export function makeShop({ project, agentDir, home, env }: ScratchHome): void {
	const files = {
		...Object.fromEntries(Object.entries(FILES).map(([name, text]) => [join(project, name), text])),
		[join(agentDir, "extensions/release-guard.js")]: GUARD,
		[join(home, ".gitconfig")]: "[user]\nname = Demo\nemail = demo@example.com\n",
	};
	for (const [file, text] of Object.entries(files)) {
		mkdirSync(dirname(file), { recursive: true });
		writeFileSync(file, text);
	}
	const git = (...args: string[]) => execFileSync("git", args, { cwd: project, env });
	git("init", "--quiet", "--initial-branch=main");
	git("config", "pi-fleet.check", CHECK);
	git("add", ".");
	git("commit", "--quiet", "-m", "Add up a cart");
}
