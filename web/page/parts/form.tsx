import type { ComponentChildren } from "preact";
import { useEffect, useId, useLayoutEffect, useRef } from "preact/hooks";
import type { ask } from "../link/ask.ts";
import { useAction } from "../link/use-request.ts";
import { Icon } from "./icon.tsx";
import { ActionState, toast } from "./notices.tsx";

/** A form's values by name. One that is empty or unticked is undefined. */
export type Values = Record<string, string | undefined>;

export function valuesOf(event: Event): Values {
	event.preventDefault();
	const entries = [...new FormData(event.currentTarget as HTMLFormElement)];
	return Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim() || undefined]));
}

export const Field = ({ label, hint, children }: { label: string; hint?: string; children: ComponentChildren }) => (
	// biome-ignore lint/a11y/noLabelWithoutControl: the control is the child
	<label class="field">
		<span>
			{label} {hint && <span class="hint">{hint}</span>}
		</span>
		{children}
	</label>
);

export const Tick = ({ name, on, children }: { name: string; on?: boolean; children: ComponentChildren }) => (
	<label class="tick">
		<input type="checkbox" name={name} defaultChecked={on} />
		<span>{children}</span>
	</label>
);

type DialogProps = { title: string; onClose(): void; children: ComponentChildren };

/** A sheet on a phone, and a box on a wide screen. */
export function Dialog({ title, onClose, children }: DialogProps) {
	const ref = useRef<HTMLDialogElement>(null);
	const id = useId();
	useLayoutEffect(() => {
		const opener = document.activeElement;
		ref.current?.showModal();
		return () => queueMicrotask(() => opener instanceof HTMLElement && opener.focus());
	}, []);
	return (
		// biome-ignore lint/a11y/useKeyWithClickEvents: the click is on the backdrop, and Escape does the same
		<dialog
			ref={ref}
			aria-labelledby={id}
			onClose={onClose}
			onClick={({ target }) => target === ref.current && onClose()}
		>
			<div class="sheet">
				<div class="sheet-head">
					<h2 id={id}>{title}</h2>
					<button type="button" class="plain square" aria-label="Close" onClick={onClose}>
						<Icon name="close" />
					</button>
				</div>
				{children}
			</div>
		</dialog>
	);
}

type FormProps = DialogProps & { verb: string; submit(values: Values, request: typeof ask): Promise<unknown> };

/** Closes when `submit` succeeds. If the person has closed it by the time it fails, a toast tells them. */
export function FormDialog({ verb, submit, children, ...dialog }: FormProps) {
	const action = useAction();
	const isOpen = useRef(true);
	useEffect(
		() => () => {
			isOpen.current = false;
		},
		[],
	);
	async function onSubmit(event: Event): Promise<void> {
		const values = valuesOf(event);
		const failure = await action.run((request) =>
			submit(values, request).then(() => isOpen.current && dialog.onClose()),
		);
		if (failure && !isOpen.current) toast(`${failure.message} ${failure.remedy}`);
	}
	return (
		<Dialog {...dialog}>
			<form class="stack" onSubmit={onSubmit}>
				{children}
				<ActionState action={action} />
				<button type="submit" class="primary large" aria-disabled={action.isBusy}>
					{action.isBusy && <Icon name="spinner" />}
					{verb}
				</button>
			</form>
		</Dialog>
	);
}
