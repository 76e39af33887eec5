import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { ConversationUpdate } from "../../messages.ts";
import { follow } from "../link/live.ts";
import { costOf, StateIcon } from "../parts/facts.tsx";
import { Icon } from "../parts/icon.tsx";
import { Empty } from "../parts/notices.tsx";
import { Screen } from "../parts/screen.tsx";
import { Review } from "../review/review.tsx";
import { rows } from "../state/fleet.ts";
import { pathTo } from "../state/route.ts";
import { Transcript } from "../state/transcript.ts";
import { Composer } from "./composer.tsx";
import { Conversation } from "./conversation.tsx";
import { InstanceDialog, type Opened } from "./dialogs.tsx";

export function InstanceScreen({ address, isReview }: { address: string; isReview: boolean }) {
	const transcript = useMemo(() => new Transcript(), []);
	const [opened, open] = useState<Opened>();
	useLayoutEffect(() => follow<ConversationUpdate>(address, (update) => transcript.apply(update)), []);

	const instance = transcript.status.value?.instance;
	const row = rows.value?.get(instance?.address ?? address) ?? transcript.status.value?.row;
	if (transcript.failure.value?.code === "unknown_instance")
		return (
			<Screen title={row?.label ?? "Not found"}>
				<Empty icon="trash" title="This instance is gone">
					<p>It has been removed, or the address is wrong.</p>
					<a href="#/">Go to the inbox</a>
				</Empty>
			</Screen>
		);

	const subtitle = row && (
		<>
			<StateIcon state={row.state} silent />
			<span class="label">{[row.state, row.machine, costOf(row)].join(" · ")}</span>
		</>
	);
	const menu = (
		<button type="button" class="plain square" aria-label="Details and actions" onClick={() => open({ name: "menu" })}>
			<Icon name="more" />
		</button>
	);
	const tabs = (
		<nav class="tabs" aria-label="Instance">
			<a href={pathTo("i", address)} aria-current={isReview ? undefined : "page"}>
				Conversation
			</a>
			<a href={pathTo("i", address, "review")} aria-current={isReview ? "page" : undefined}>
				Review {Boolean(row?.work?.fileCount) && <span class="tag">{row?.work?.fileCount}</span>}
			</a>
			{row?.candidateOf && <a href={pathTo("try", row.candidateOf)}>Compare</a>}
		</nav>
	);
	return (
		<Screen title={row?.label ?? "Loading…"} subtitle={subtitle} actions={menu} tabs={tabs} isFixed>
			{isReview ? (
				<Review address={address} row={row} instance={instance} />
			) : (
				<>
					<Conversation address={address} row={row} transcript={transcript} open={open} />
					{row && <Composer row={row} movedToId={instance?.movedToId} onModel={() => open({ name: "model" })} />}
				</>
			)}
			{opened && row && <InstanceDialog key={opened.name} {...{ opened, open, row, instance }} />}
		</Screen>
	);
}
