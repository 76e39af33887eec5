import { type ComponentChildren, Fragment } from "preact";
import { useState } from "preact/hooks";
import type { FileDiff, Hunk } from "../../messages.ts";
import { Counts } from "./facts.tsx";
import { Icon } from "./icon.tsx";

const LINES_AT_ONCE = 500;
const FILES_OPEN_AT_FIRST = 12;

/** `number` is in the old file for a removed line, and otherwise in the new. */
export type DiffLine = { kind: "added" | "removed" | "same" | "gap"; number: number; text: string };

export type LineTools = { onPick(line: DiffLine): void; below(line: DiffLine): ComponentChildren };

function linesOf(hunks: Hunk[]): DiffLine[] {
	return hunks.flatMap(({ oldStart, newStart, lines }, at) => {
		let [before, after] = [oldStart, newStart];
		const shown = lines.map((line): DiffLine => {
			const text = line.slice(1);
			if (line[0] === "\\") return { kind: "gap", number: 0, text };
			if (line[0] === "-") return { kind: "removed", number: before++, text };
			if (line[0] !== "+") before++;
			return { kind: line[0] === "+" ? "added" : "same", number: after++, text };
		});
		return at > 0 ? [{ kind: "gap", number: 0, text: "⋯" }, ...shown] : shown;
	});
}

export function countsOf(hunks: Hunk[]) {
	const count = (sign: string) => hunks.reduce((sum, { lines }) => sum + lines.filter((l) => l[0] === sign).length, 0);
	return { insertions: count("+"), deletions: count("-") };
}

/** A file is one stop for Tab, and the arrow keys move between its lines. */
function moveFocus(event: KeyboardEvent): void {
	const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
	const button = event.currentTarget as HTMLElement;
	if (!step) return;
	event.preventDefault();
	const all = [...(button.closest(".diff")?.querySelectorAll<HTMLElement>("button.number") ?? [])];
	all[all.indexOf(button) + step]?.focus();
}

function LineView({ line, isFirst, tools }: { line: DiffLine; isFirst: boolean; tools?: LineTools }) {
	const { kind, number, text } = line;
	const Text = kind === "added" ? "ins" : kind === "removed" ? "del" : "span";
	return (
		<div class={`line ${kind}`}>
			{tools && kind !== "gap" ? (
				<button
					type="button"
					class="number"
					tabIndex={isFirst ? 0 : -1}
					aria-label={`Comment on ${kind === "same" ? "" : `${kind} `}line ${number}`}
					onClick={() => tools.onPick(line)}
					onKeyDown={moveFocus}
				>
					{number}
				</button>
			) : (
				<span class="number">{number || ""}</span>
			)}
			<Text class="text" onClick={() => kind !== "gap" && getSelection()?.isCollapsed && tools?.onPick(line)}>
				{text}
			</Text>
		</div>
	);
}

export function Diff({ hunks, tools }: { hunks: Hunk[]; tools?: LineTools }) {
	const [shown, setShown] = useState(LINES_AT_ONCE);
	const lines = linesOf(hunks);
	return (
		<div class="diff">
			{lines.slice(0, shown).map((line, at) => (
				<Fragment key={at}>
					<LineView line={line} isFirst={at === 0} tools={tools} />
					{tools?.below(line)}
				</Fragment>
			))}
			{lines.length > shown && (
				<button type="button" class="plain wide" onClick={() => setShown(shown + 2 * LINES_AT_ONCE)}>
					Show more of the {lines.length - shown} other lines
				</button>
			)}
		</div>
	);
}

/** `position` is its place in the list. Only the first few begin open, so a huge change opens quickly. */
export function FileView({ file, position, tools }: { file: FileDiff; position: number; tools?: LineTools }) {
	const { path, renamedFrom, change, hunks } = file;
	const [isOpen, setOpen] = useState(position < FILES_OPEN_AT_FIRST && change !== "deleted");
	return (
		<details class="file" open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
			<summary>
				<Icon name="chevron" />
				<span class="path">{renamedFrom ? `${renamedFrom} → ${path}` : path}</span>
				{change && <span class="tag">{change}</span>}
				<Counts {...countsOf(hunks)} />
			</summary>
			{isOpen &&
				(hunks.length > 0 ? <Diff hunks={hunks} tools={tools} /> : <p class="aside">It has no lines to show.</p>)}
		</details>
	);
}
