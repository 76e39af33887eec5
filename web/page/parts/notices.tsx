// What a screen says when it has nothing else to show, or something went wrong.
import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import type { Failure } from "../../../protocol/errors.ts";
import type { Action } from "../link/use-request.ts";
import { Icon, type IconName } from "./icon.tsx";

const TOAST_MS = 6_000;

/** Shows what is between backticks as code. */
export const Sentence = ({ text }: { text: string }) => (
	<>{text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}</>
);

export const Problem = ({ failure, retry }: { failure?: Failure; retry?: () => void }) =>
	failure ? (
		<div class="problem" role="alert">
			<Icon name="alert" tone="bad" />
			<div>
				<p>
					<Sentence text={failure.message} />
				</p>
				{failure.remedy && (
					<p class="quiet">
						<Sentence text={failure.remedy} />
					</p>
				)}
				{retry && (
					<button type="button" onClick={retry}>
						Try again
					</button>
				)}
			</div>
		</div>
	) : null;

export const Loading = ({ children }: { children: ComponentChildren }) => (
	<p class="loading" role="status">
		<Icon name="spinner" />
		{children}
	</p>
);

/** The progress or the failure of an action. */
export const ActionState = ({ action: { progress, failure } }: { action: Action }) =>
	progress ? <Loading>{progress}</Loading> : <Problem failure={failure} />;

export const Empty = ({ icon, title, children }: { icon: IconName; title: string; children: ComponentChildren }) => (
	<div class="empty">
		<Icon name={icon} />
		<p class="empty-title">{title}</p>
		{children}
	</div>
);

const toasts = signal<{ text: string }[]>([]);

export function toast(...texts: string[]): void {
	const added = texts.map((text) => ({ text }));
	toasts.value = [...toasts.value.slice(-1), ...added];
	const dismiss = () => {
		toasts.value = toasts.value.filter((one) => !added.includes(one));
	};
	setTimeout(dismiss, TOAST_MS + 30 * texts.join("").length);
}

export const Toasts = () => (
	<div class="toasts" role="status">
		{toasts.value.map(({ text }) => (
			<p key={text}>
				<Sentence text={text} />
			</p>
		))}
	</div>
);
