import { useEffect, useRef } from "preact/hooks";
import type { Row } from "../../messages.ts";
import { keyOfNeed, NeedCard } from "../home/need.tsx";
import { accepted, outbox } from "../link/outbox.ts";
import { useAction } from "../link/use-request.ts";
import { CheckFact } from "../parts/facts.tsx";
import { Icon } from "../parts/icon.tsx";
import { Empty, Loading, Problem } from "../parts/notices.tsx";
import { isBusy } from "../state/fleet.ts";
import type { Transcript } from "../state/transcript.ts";
import type { Open } from "./dialogs.tsx";
import { BlockView, EntryView, OutgoingView } from "./messages.tsx";
import { useScroll } from "./use-scroll.ts";

type Props = { address: string; row?: Row; transcript: Transcript; open: Open };

/** Loads the page before `before` when it scrolls into view. */
function Earlier({ address, transcript, before }: Props & { before: string }) {
	const action = useAction();
	const button = useRef<HTMLButtonElement>(null);
	const load = () =>
		action.run(async (ask) => transcript.addEarlier(before, await ask("earlier", { instance: address, before })));
	useEffect(() => {
		const observer = new IntersectionObserver((seen) => seen.at(-1)?.isIntersecting && button.current?.click());
		if (button.current) observer.observe(button.current);
		return () => observer.disconnect();
	}, []);
	return (
		<>
			<button ref={button} type="button" class="plain wide" onClick={load}>
				{action.isBusy ? "Loading earlier messages…" : "Show earlier messages"}
			</button>
			<Problem failure={action.failure} />
		</>
	);
}

const Draft = ({ transcript }: { transcript: Transcript }) => (
	<>{transcript.draft.value.map((block, at) => block && <BlockView key={at} {...block} />)}</>
);

/** What the instance is doing, or how it ended. */
function Ending({ row, transcript }: { row: Row; transcript: Transcript }) {
	const { queued = 0, resumeAt } = transcript.status.value?.instance ?? {};
	const needs = row.needs?.filter(({ kind }) => kind !== "stall") ?? [];
	const until = resumeAt && ` until ${new Date(resumeAt).toLocaleTimeString([], { timeStyle: "short" })}`;
	return (
		<>
			{row.state === "working" && (
				<p class="activity">
					<Icon name="spinner" tone="accent" />
					<span class="label">{[row.note || "working", until, queued > 0 && ` · ${queued} queued`]}</span>
				</p>
			)}
			{row.lastCheck && !isBusy(row) && !needs.some(({ kind }) => kind === "finished") && (
				<p class="facts">
					<CheckFact check={row.lastCheck} />
				</p>
			)}
			{needs.length > 0 && (
				<div class="card">
					{needs.map((need) => (
						<NeedCard key={keyOfNeed(row, need)} row={row} need={need} isInside />
					))}
				</div>
			)}
		</>
	);
}

export function Conversation(props: Props) {
	const { address, row, transcript, open } = props;
	const [entries, earlier, failure] = [transcript.entries.value, transcript.earlier.value, transcript.failure.value];
	const { frame, content, isAtEnd, onScroll, toEnd } = useScroll(entries?.[0]?.key);
	const [unsent = [], waiting = []] = [outbox, accepted].map(({ value }) =>
		value.filter(({ instance }) => instance === (row?.address ?? address)),
	);
	const busy = Boolean(row && isBusy(row));
	const lastAnswer = entries?.findLast(({ item }) => item.kind === "assistant");
	const queued = transcript.status.value?.instance.queued ?? 0;
	// The instance takes them in order, so those that are still queued are the latest.
	const stillQueued = queued > 0 ? waiting.slice(-queued) : [];

	useEffect(() => void (unsent.length > 0 && toEnd()), [unsent.length]);
	useEffect(() => {
		if (row && !busy) accepted.value = accepted.value.filter(({ instance }) => instance !== row.address);
	}, [busy]);

	return (
		<div class="scroller-frame">
			<div
				class="scroller"
				ref={frame}
				onScroll={onScroll}
				role="log"
				aria-live="off"
				aria-label="Conversation"
				// biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can scroll only what has focus
				tabIndex={0}
			>
				<div class="column conversation" ref={content}>
					{earlier && <Earlier key={earlier} {...props} before={earlier} />}
					{!entries && !failure && <Loading>Loading the conversation…</Loading>}
					{entries?.length === 0 && !earlier && !busy && unsent.length === 0 && (
						<Empty icon="terminal" title="No messages yet">
							<p>Tell it what to do below.</p>
						</Empty>
					)}
					{entries?.map((entry) => (
						<EntryView key={entry.key} entry={entry} isLive={busy && entry === lastAnswer} open={open} />
					))}
					<Draft transcript={transcript} />
					{row && entries && <Ending row={row} transcript={transcript} />}
					{busy &&
						transcript.steering.value.map((text, at) => (
							<OutgoingView
								key={`steering ${at}`}
								message={{ instance: address, commandId: "", text }}
								state="Steering"
							/>
						))}
					{stillQueued.map((message) => (
						<OutgoingView key={message.commandId} message={message} state="Queued" />
					))}
					{unsent.map((message) => (
						<OutgoingView key={`unsent ${message.commandId}`} message={message} state="Sending…" />
					))}
					<Problem failure={failure} />
				</div>
			</div>
			<p class="unseen" role="status">
				{row && (row.state === "working" ? "Working" : `${row.state}. ${row.note}`)}
			</p>
			{!isAtEnd && (
				<button type="button" class="to-end square" aria-label="Go to the latest message" onClick={toEnd}>
					<Icon name="send" />
				</button>
			)}
		</div>
	);
}
