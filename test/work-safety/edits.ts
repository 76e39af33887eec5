// What the user and the instances do to their own repositories, with git and an editor.
import { chmodSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Dice } from "../chaos/dice.ts";
import { git, makeRepository, writeFiles } from "../support/git.ts";
import { type Files, linesIn, readFiles } from "./files.ts";
import type { Ledger, Writer } from "./ledger.ts";
import { objectsMayHaveGone } from "./survey.ts";

/** Enough files that a kill can land while a pull is writing them. */
const BULK_FILES = 250;
const LINES_PER_FILE = 20;
export const FOLDERS = ["", "src", "bulk"];

export type Hand = { ledger: Ledger; dice: Dice; writer: Writer; tree: string };

const newText = ({ ledger, writer }: Omit<Hand, "dice" | "tree">, lineCount: number) =>
	Array.from({ length: lineCount }, () => `${ledger.newLine(writer)}\n`).join("");

export function makeCheckout(ledger: Ledger): void {
	const small = ["a.txt", "b.txt", "c.txt", "src/d.txt", "src/e.txt", "src/f.txt"];
	const paths = [...small, ...Array.from({ length: BULK_FILES }, (_, at) => `bulk/${at}.txt`)];
	const files = paths.map((path) => [path, newText({ ledger, writer: ledger.user }, LINES_PER_FILE)]);
	makeRepository(ledger.checkout, { ".gitignore": "*.log\n", ...Object.fromEntries(files) });
	for (const path of paths.filter((_, at) => at % 4 === 0)) chmodSync(join(ledger.checkout, path), 0o600);
}

function pickFile({ dice }: Hand, files: Files): string {
	const paths = [...files.keys()].filter((path) => path.endsWith(".txt"));
	const small = paths.filter((path) => !path.startsWith("bulk/"));
	return dice.pick(small.length > 0 && dice.chance(0.5) ? small : paths);
}

/** Puts a new line `fraction` of the way down, in place of `replaced` lines. */
function writeLine({ ledger, writer, tree }: Hand, path: string, text: string, fraction: number, replaced = 0) {
	const lines = text.split("\n");
	const at = Math.floor(fraction * (lines.length - 1));
	const gone = lines.splice(at, replaced, ledger.newLine(writer));
	ledger.discard(writer, gone);
	for (const line of gone) ledger.superseded.add(line);
	writeFileSync(join(tree, path), lines.join("\n"));
}

function addFile(hand: Hand, extension: string): string {
	const { ledger, dice, tree } = hand;
	const path = join(dice.pick(["", "src", ledger.newName("dir")]), ledger.newName("file") + extension);
	writeFiles(tree, { [path]: newText(hand, LINES_PER_FILE) });
	if (dice.chance(0.3)) chmodSync(join(tree, path), 0o600);
	return path;
}

function commit({ tree }: Hand): void {
	git(tree, "add", "--all");
	git(tree, "commit", "--quiet", "--allow-empty", "-m", "Work");
}

/** Each returns words for the list of steps. */
const EDITS: Record<string, (hand: Hand, files: Files) => string | undefined> = {
	edit(hand, files) {
		const path = pickFile(hand, files);
		writeLine(hand, path, files.get(path).text, hand.dice.between(0, 1), hand.dice.pick([0, 0, 1]));
		return path;
	},
	"edit-many"(hand, files) {
		const fraction = hand.dice.between(0, 1);
		for (const [path, { text }] of files) if (path.startsWith("bulk/")) writeLine(hand, path, text, fraction);
		return `bulk/*, and adds ${addFile(hand, ".txt")}`;
	},
	add: (hand) => addFile(hand, ".txt"),
	"add-ignored": (hand) => addFile(hand, ".log"),
	delete(hand, files) {
		const path = pickFile(hand, files);
		hand.ledger.discard(hand.writer, linesIn([[path, files.get(path)]]));
		rmSync(join(hand.tree, path));
		return path;
	},
	rename(hand, files) {
		const [from, to] = [pickFile(hand, files), `src/${hand.ledger.newName("file")}.txt`];
		mkdirSync(join(hand.tree, "src"), { recursive: true });
		renameSync(join(hand.tree, from), join(hand.tree, to));
		return `${from} to ${to}`;
	},
	chmod(hand, files) {
		const path = pickFile(hand, files);
		chmodSync(join(hand.tree, path), 0o600);
		return `600 ${path}`;
	},
	stage: ({ tree }) => void git(tree, "add", "--all"),
	commit: (hand) => void commit(hand),
	stash({ tree, dice }) {
		const flags = dice.chance(0.5) ? ["--include-untracked"] : [];
		git(tree, "stash", "push", ...flags);
		return flags.join();
	},
	tag(hand) {
		const name = hand.ledger.newName("tag");
		const alone = hand.dice.chance(0.5);
		if (alone) commit(hand);
		git(hand.tree, "tag", name);
		if (alone) git(hand.tree, "reset", "--hard", "HEAD~");
		return alone ? `${name}, on a new commit that no branch keeps` : name;
	},
	branch({ ledger, tree }) {
		const name = ledger.newName("topic");
		git(tree, "switch", "--create", name);
		return name;
	},
	switch({ tree, dice }) {
		const name = dice.pick(git(tree, "branch", "--format=%(refname:lstrip=2)").split("\n"));
		try {
			git(tree, "switch", name);
			return name;
		} catch (error) {
			if (!/would be overwritten|would be removed|would lose|already (checked out|used)/.test(error.stderr))
				throw error;
			return `${name}, which git refuses`;
		}
	},
	worktree(hand) {
		const name = hand.ledger.newName("fix");
		const tree = join(dirname(hand.writer.trees[0]), name);
		git(hand.tree, "worktree", "add", "-b", name, tree);
		hand.writer.trees.push(tree);
		return `../${name}, and edits ${EDITS.edit({ ...hand, tree }, readFiles(tree))} there`;
	},
	discard({ ledger, writer, tree }, files) {
		git(tree, "reset", "--hard");
		git(tree, "clean", "-fd");
		ledger.discard(writer, linesIn(files).difference(linesIn(readFiles(tree))));
		return undefined;
	},
	gc({ tree }) {
		git(tree, "gc", "--quiet", "--prune=now");
		objectsMayHaveGone();
		return undefined;
	},
};

/** How many cards each edit has in the deck. */
export const EDIT_CARDS = {
	edit: 10,
	"edit-many": 1,
	add: 5,
	"add-ignored": 2,
	delete: 2,
	rename: 2,
	chmod: 1,
	stage: 3,
	commit: 5,
	stash({ tree, dice }) {
		const flags = dice.chance(0.5) ? ["--include-untracked"] : [];
		git(tree, "stash", "push", ...flags);
		return flags.join();
	},
	tag: 2,
	branch: 2,
	switch: 2,
	worktree: 2,
	discard: 2,
	gc: 1,
};

export function edit(kind: string, hand: Hand): void {
	const { ledger, writer, tree } = hand;
	const where = tree === writer.trees[0] ? "" : ` in ../${tree.split("/").at(-1)}`;
	const at = ledger.steps.push(`  ${writer.name}${where}: ${kind}`) - 1;
	const words = EDITS[kind](hand, readFiles(tree));
	if (words) ledger.steps[at] += ` ${words}`;
}

/** The user carries on with a file that a dead pull has just written. Returns the new line. */
export function editAfterKill(ledger: Ledger, path: string): string {
	const line = ledger.newLine(ledger.user);
	writeFileSync(join(ledger.checkout, path), `${line}\n`, { flag: "a" });
	ledger.steps.push(`  user: edit ${path}`);
	return line;
}
