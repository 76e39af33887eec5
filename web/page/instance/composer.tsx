import { useLayoutEffect, useRef } from "preact/hooks";
import type { Row } from "../../messages.ts";
import { post } from "../link/outbox.ts";
import { useAction } from "../link/use-request.ts";
import { Icon } from "../parts/icon.tsx";
import { ActionState, toast } from "../parts/notices.tsx";
import { allRows, isBusy } from "../state/fleet.ts";
import { pathTo } from "../state/route.ts";
import { stored } from "../state/stored.ts";
import { urlOf, useAttachments } from "./attachments.ts";

export const draftFor = (address: string) => stored(`draft ${address}`, "");

type Props = { row: Row; movedToId?: string; onModel(): void };

function Inactive({ row, movedToId }: Props) {
	const action = useAction();
	const successor = allRows.value.find(({ id }) => id === movedToId);
	const resume = () => action.run((ask) => ask("resume", { instance: row.address }));
	return (
		<div class="dock">
			<ActionState action={action} />
			<div class="dock-row">
				<p class="quiet">{row.state === "moved" ? `${row.note}.` : "It is stopped. Resume it to carry on."}</p>
				{successor && (
					<a class="button primary" href={pathTo("i", successor.address)}>
						Open it there
					</a>
				)}
				{row.state !== "moved" && (
					<button type="button" class="primary" aria-disabled={action.isBusy} onClick={resume}>
						Resume
					</button>
				)}
			</div>
		</div>
	);
}

function Editor({ row, onModel }: Props) {
	const instance = row.address;
	const draft = draftFor(instance);
	const { images, add, replace } = useAttachments(instance);
	const [writing, aborting] = [useAction(), useAction()];
	const [field, picker] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLInputElement>(null)];
	const busy = isBusy(row);
	const isEmpty = draft.value.trim() === "" && images.length === 0;
	useLayoutEffect(() => {
		field.current?.style.setProperty("height", "auto");
		field.current?.style.setProperty("height", `${field.current.scrollHeight}px`);
	}, [draft.value]);

	function send(steer: boolean): void {
		if (isEmpty) return;
		const text = draft.value;
		void writing.run(async () => {
			const attached = images.length > 0 ? images : undefined;
			await post({ instance, text: text.trim() || "See the attached image.", steer, images: attached });
			// What was typed while it was being stored belongs to the next message.
			draft.value = draft.value.replace(text, "");
			await replace([]);
		});
	}
	function onKeyDown(event: KeyboardEvent): void {
		const hasKeyboard = event.metaKey || event.ctrlKey || matchMedia("(pointer: fine)").matches;
		if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard) return;
		event.preventDefault();
		send(busy && !event.altKey);
	}
	function attach(files: FileList | null | undefined, event: Event): void {
		const chosen = [...(files ?? [])];
		if (chosen.length === 0) return;
		event.preventDefault();
		void writing.run(() => add(chosen));
		if (picker.current) picker.current.value = "";
	}
	const abort = () =>
		aborting.run(async (ask) => {
			const { dropped } = await ask("abort", { instance });
			if (dropped.length > 0) toast(`Aborted, and dropped ${dropped.length} that had not begun.`);
		});

	return (
		<div class="dock">
			<ActionState action={writing} />
			<ActionState action={aborting} />
			<div class="composer">
				{images.length > 0 && (
					<div class="images">
						{images.map((image, at) => (
							<button
								key={at}
								type="button"
								class="thumbnail"
								aria-label={`Remove image ${at + 1}`}
								onClick={() => replace(images.toSpliced(at, 1))}
							>
								<img src={urlOf(image)} alt="" />
								<Icon name="close" />
							</button>
						))}
					</div>
				)}
				<textarea
					ref={field}
					rows={1}
					aria-label="Message"
					placeholder={busy ? "Steer it, or queue the next task" : `Message ${row.label}`}
					value={draft.value}
					onInput={({ currentTarget }) => {
						draft.value = currentTarget.value;
					}}
					onKeyDown={onKeyDown}
					onPaste={(event) => attach(event.clipboardData?.files, event)}
					onDrop={(event) => attach(event.dataTransfer?.files, event)}
				/>
				<div class="dock-row">
					<input
						ref={picker}
						type="file"
						accept="image/*"
						multiple
						hidden
						onChange={(e) => attach(e.currentTarget.files, e)}
					/>
					<button
						type="button"
						class="plain square"
						aria-label="Attach an image"
						onClick={() => picker.current?.click()}
					>
						<Icon name="image" />
					</button>
					<button type="button" class="plain model" aria-label={`Model: ${row.model}`} onClick={onModel}>
						<span class="label">{row.model?.replace(/^.*\//, "")}</span>
					</button>
					{busy && (
						<button type="button" class={isEmpty ? "" : "square"} aria-label="Abort" onClick={abort}>
							<Icon name={aborting.isBusy ? "spinner" : "stop"} />
							{isEmpty && "Abort"}
						</button>
					)}
					{busy && !isEmpty && (
						<button type="button" title="Send it when this turn has ended (Alt+Enter)" onClick={() => send(false)}>
							Queue
						</button>
					)}
					{!(busy && isEmpty) && (
						<button type="button" class="primary" disabled={isEmpty} onClick={() => send(busy)}>
							{busy ? "Steer" : "Send"}
						</button>
					)}
				</div>
			</div>
		</div>
	);
}

export const Composer = (props: Props) =>
	["stopped", "error", "moved"].includes(props.row.state) ? <Inactive {...props} /> : <Editor {...props} />;
