import { useState } from "preact/hooks";
import { plural } from "../../../protocol/text.ts";
import { Icon } from "../parts/icon.tsx";
import { Empty, Loading } from "../parts/notices.tsx";
import { Screen } from "../parts/screen.tsx";
import { allRows, needs, rows } from "../state/fleet.ts";
import { Instances } from "./instances.tsx";
import { keyOfNeed, NeedCard } from "./need.tsx";

const NEEDS_AT_FIRST = 6;
const MORE_NEEDS = 20;

function Needs() {
	const [shown, setShown] = useState(NEEDS_AT_FIRST);
	const all = needs.value;
	const working = allRows.value.filter(({ state }) => state === "working").length;
	return (
		<section aria-labelledby="needs">
			<div class="section-head">
				<h2 id="needs">Needs you</h2>
				<span class="quiet" role="status">
					{all.length > 0 && plural(all.length, "item")}
				</span>
			</div>
			<div class="card">
				{all.slice(0, shown).map(({ row, need }) => (
					<NeedCard key={keyOfNeed(row, need)} row={row} need={need} />
				))}
				{all.length > shown && (
					<button type="button" class="plain wide" onClick={() => setShown(shown + MORE_NEEDS)}>
						Show more ({all.length - shown})
					</button>
				)}
				{all.length === 0 && (
					<Empty icon="done" title="Nothing needs you">
						<p>
							{working > 0 && `${working} still working. `}Questions and results will appear here. To hear of them while
							you are away, <a href="#/settings">turn on notifications</a>.
						</p>
					</Empty>
				)}
			</div>
		</section>
	);
}

function Content() {
	if (!rows.value) return <Loading>Loading your fleet…</Loading>;
	if (rows.value.size === 0)
		return (
			<Empty icon="inbox" title="No instances yet">
				<p>Give an agent a task. It works in its own copy of your checkout, and reports back here.</p>
				<a class="button primary" href="#/new">
					Start a task
				</a>
			</Empty>
		);
	return (
		<>
			<Needs />
			<Instances />
		</>
	);
}

const ACTIONS = (
	<>
		<a class="button plain square narrow-only" href="#/settings" aria-label="Settings">
			<Icon name="settings" />
		</a>
		<a class="button primary narrow-only" href="#/new">
			<Icon name="plus" />
			New task
		</a>
	</>
);

export const Home = () => (
	<Screen title="Inbox" isHome actions={ACTIONS}>
		<div class="column">
			<Content />
		</div>
	</Screen>
);
