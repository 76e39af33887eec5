// Comments on lines. They stay on this device until they are sent, as one message.
import { useEffect, useRef } from "preact/hooks";
import type { DiffLine } from "../parts/diff.tsx";
import { stored } from "../state/stored.ts";

export type Comment = { path: string; line: DiffLine; text: string };

export const commentsFor = (address: string) => stored<Comment[]>(`comments ${address}`, []);

/** A comment stays with a line only while that line is what it was. */
export const isOn = ({ path, line }: Comment, otherPath: string, other: DiffLine): boolean =>
	path === otherPath && line.kind === other.kind && line.number === other.number && line.text === other.text;

export const placeOf = ({ path, line }: Comment): string =>
	`${path}:${line.number}${line.kind === "removed" ? " (a line that you removed)" : ""}`;

export function asMessage(comments: Comment[], summary?: string): string {
	const sorted = comments.toSorted((a, b) => a.path.localeCompare(b.path) || a.line.number - b.line.number);
	const parts = sorted.map((one) => `${placeOf(one)}\n> ${one.line.text.trim().slice(0, 500)}\n${one.text.trim()}`);
	return ["Address these review comments on your changes.", summary, ...parts].filter(Boolean).join("\n\n");
}

type Props = { comment: Comment; onChange(text: string): void; onDelete(): void };

export function CommentBox({ comment, onChange, onDelete }: Props) {
	const field = useRef<HTMLTextAreaElement>(null);
	useEffect(() => void (comment.text || field.current?.focus()), []);
	return (
		<div class="comment">
			<textarea
				ref={field}
				rows={2}
				aria-label={`Comment on ${placeOf(comment)}`}
				placeholder="What should change here?"
				value={comment.text}
				onInput={({ currentTarget }) => onChange(currentTarget.value)}
			/>
			<button type="button" class="plain" onClick={onDelete}>
				Delete
			</button>
		</div>
	);
}
