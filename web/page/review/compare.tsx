import { useState } from "preact/hooks";
import { dollars, plural } from "../../../protocol/text.ts";
import type { Row } from "../../messages.ts";
import type { Result } from "../link/ask.ts";
import { useAction, useQuery } from "../link/use-request.ts";
import { FileView } from "../parts/diff.tsx";
import { CheckFact, duration, Size, StateIcon } from "../parts/facts.tsx";
import { Icon } from "../parts/icon.tsx";
import { ActionState, Loading, Problem, Sentence } from "../parts/notices.tsx";
import { Screen } from "../parts/screen.tsx";
import { candidatesOf, isBusy, rows } from "../state/fleet.ts";
import { pathTo } from "../state/route.ts";
import { KeepDialog } from "./dialogs.tsx";

type Comparison = Result<"compare">;
type Props = { candidate: Comparison["candidates"][number]; isFirst: boolean; onKeep(row: Row): void };

function CandidateView({ candidate, isFirst, onKeep }: Props) {
	const { outcome, check, changes, changedTests, seconds, rank, reason } = candidate;
	const row = rows.value?.get(candidate.row.address) ?? candidate.row;
	const { data, failure, reload } = useQuery("changes", { instance: row.address }, JSON.stringify([outcome, changes]));
	const isBest = isFirst && outcome === "answered" && Boolean(changes?.fileCount);
	return (
		<section class="candidate" aria-label={row.label}>
			<div class="card stack">
				<div class="dock-row">
					<StateIcon state={row.state} />
					<h2 class="label">
						<a href={pathTo("i", row.address)}>{row.label}</a>
					</h2>

					<button
						type="button"
						class={isBest ? "primary last" : "last"}
						disabled={isBusy(row)}
						aria-label={`Keep ${row.label}`}
						onClick={() => onKeep(row)}
					>
						Keep
					</button>
				</div>
				<p class="clamped">
					<Sentence text={row.note} />
				</p>
				<p class="facts">
					{isBest && <span class="tag">ranked first</span>}
					{changes && <Size {...changes} />}
					{check && <CheckFact check={{ ...check, changedTests: undefined }} />}
					{outcome && outcome !== "answered" && <span class="tag">{outcome}</span>}
					{changedTests.length > 0 && <span class="fact warn">Changed tests: {changedTests.join(", ")}</span>}
				</p>
				<p class="facts">{[row.model, row.machine, dollars(row.cost), duration(seconds)].join(" · ")}</p>
				{rank && <p class="remark">{`The judge puts it at ${rank}: ${reason}`}</p>}
			</div>
			{!data && !failure && <Loading>Reading its changes…</Loading>}
			<Problem failure={failure} retry={reload} />
			{data?.fileCount === 0 && <p class="remark">It has changed no file.</p>}
			{data?.notes.map((note) => (
				<p class="remark" key={note}>
					<Sentence text={note} />
				</p>
			))}
			{data?.files.map((file, at) => (
				<FileView key={`${file.change} ${file.path}`} file={file} position={at} />
			))}
		</section>
	);
}

export function Compare({ name }: { name: string }) {
	const live = candidatesOf(name);
	const revision = JSON.stringify(live.map((row) => [row.id, isBusy(row), row.work]));
	const { data, failure, reload } = useQuery("compare", rows.value && { name }, revision);
	const [judged, setJudged] = useState<{ revision: string; comparison: Comparison }>();
	const [kept, keep] = useState<Row>();
	const judging = useAction();
	const comparison = judged?.revision === revision ? judged.comparison : data;
	const judge = () =>
		judging.run(async (ask) => setJudged({ revision, comparison: await ask("compare", { name, judge: true }) }));
	const actions = live.length > 1 && (
		<button type="button" aria-disabled={judging.isBusy} onClick={judge}>
			{judging.isBusy && <Icon name="spinner" />}
			Ask a judge
		</button>
	);
	const subtitle = (
		<span class="label">{[plural(live.length, "candidate"), live[0]?.task].filter(Boolean).join(" · ")}</span>
	);
	return (
		<Screen title={name} subtitle={subtitle} actions={actions} isFixed>
			<div class="above-candidates">
				{!comparison && !failure && <Loading>Comparing the candidates…</Loading>}
				<Problem failure={failure} retry={reload} />
				<ActionState action={judging} />
				{comparison?.warnings.map((warning) => (
					<p class="remark" key={warning}>
						{warning}
					</p>
				))}
			</div>
			<div class="candidates">
				{comparison?.candidates.map((candidate, at) => (
					<CandidateView key={candidate.row.address} candidate={candidate} isFirst={at === 0} onKeep={keep} />
				))}
			</div>
			{kept && <KeepDialog row={kept} onClose={() => keep(undefined)} />}
		</Screen>
	);
}
