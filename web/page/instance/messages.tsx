import { memo } from "preact/compat";
import { discard, type Outgoing, sendAgain } from "../link/outbox.ts";
import { Icon } from "../parts/icon.tsx";
import { Markdown } from "../parts/markdown.tsx";
import { Problem } from "../parts/notices.tsx";
import type { DraftBlock, Entry } from "../state/transcript.ts";
import { urlOf } from "./attachments.ts";
import { draftFor } from "./composer.tsx";
import type { Open } from "./dialogs.tsx";
import { CallView, Images, Output, Step } from "./steps.tsx";

export function BlockView({ type, text }: DraftBlock) {
	if (type === "text") return <Markdown text={text} />;
	return type === "thinking" ? (
		<Step icon="thought" title="Thinking">
			<Markdown text={text} />
		</Step>
	) : (
		<Step icon="spinner" tone="accent" title={text}>
			<p class="aside">The model is still writing this call.</p>
		</Step>
	);
}

/** With `isLive`, its tool calls may still be running. */
function EntryContent({ entry: { item, results }, isLive, open }: { entry: Entry; isLive: boolean; open: Open }) {
	switch (item.kind) {
		case "user":
			return (
				<div class="from-user">
					<button
						type="button"
						class="plain square"
						aria-label="Fork from this message"
						title="Fork from this message"
						onClick={() => open({ name: "fork", message: item })}
					>
						<Icon name="fork" />
					</button>
					<div class="bubble">
						<span class="unseen">You: </span>
						<Images urls={item.images} />
						{item.text}
					</div>
				</div>
			);
		case "assistant":
			return (
				<>
					{item.blocks.map((block, at) =>
						block.type === "call" ? (
							<CallView key={at} call={block} result={results[block.id]} isLive={isLive} />
						) : (
							<BlockView key={at} {...block} />
						),
					)}
					{item.error && <p class="remark bad">{item.error}</p>}
				</>
			);
		case "check":
			return (
				<Step
					icon="cross"
					tone="bad"
					title="Check failed"
					detail={item.command}
					end={<span class="meta">round {item.round}</span>}
				>
					<Output text={`${item.output}\n\nIt ${item.failure}.`} />
				</Step>
			);
		case "note":
			return item.text ? (
				<Step icon="file" title="Note" detail={item.title}>
					<Markdown text={item.text} />
				</Step>
			) : (
				<p class={item.isError ? "remark bad" : "remark"}>{item.title}</p>
			);
	}
}
export const EntryView = memo(EntryContent);

/** A message that is not in the conversation yet. */
export function OutgoingView({ message, state }: { message: Outgoing; state: string }) {
	const { instance, text, images = [], failure } = message;
	async function edit(): Promise<void> {
		const draft = draftFor(instance);
		draft.value = [text, draft.value].filter(Boolean).join("\n\n");
		await discard(message);
	}
	return (
		<div class="outgoing">
			<div class="bubble">
				<Images urls={images.map(urlOf)} />
				{text}
			</div>
			<p class="meta">{failure ? "Not sent" : state}</p>
			<Problem failure={failure} />
			{failure && (
				<div class="buttons">
					<button type="button" onClick={() => sendAgain(message)}>
						Send again
					</button>
					<button type="button" class="plain" onClick={edit}>
						Edit the text
					</button>
				</div>
			)}
		</div>
	);
}
