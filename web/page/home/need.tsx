// One thing that needs the person, with the controls that settle it.
import type { ComponentChildren } from "preact";
import type { Attention } from "../../../client/index.ts";
import { dollars } from "../../../protocol/text.ts";
import type { Row } from "../../messages.ts";
import { readableError } from "../../provider-error.ts";
import { type Action, useAction, type Work } from "../link/use-request.ts";
import { Age, CheckFact, costOf, Size } from "../parts/facts.tsx";
import { valuesOf } from "../parts/form.tsx";
import { Icon, type IconName, type Tone } from "../parts/icon.tsx";
import { ActionState, Sentence, toast } from "../parts/notices.tsx";
import { candidatesOf, isBusy, type Need } from "../state/fleet.ts";
import { pathTo } from "../state/route.ts";
import { AnswerForm } from "./question.tsx";

const KINDS: Record<Attention["kind"], [IconName, Tone, string]> = {
	question: ["question", "warn", "asks"],
	budget: ["coin", "warn", "reached its budget"],
	failure: ["cross", "bad", "failed"],
	down: ["alert", "bad", "is down"],
	stall: ["clock", "quiet", "has gone quiet"],
	finished: ["done", "good", "finished"],
};

type Props = Need & { action: Action; isInside?: boolean };

function Do({
	action,
	work,
	look,
	children,
}: {
	action: Action;
	work: Work;
	look?: string;
	children: ComponentChildren;
}) {
	return (
		<button type="button" class={look} aria-disabled={action.isBusy} onClick={() => action.run(work)}>
			{children}
		</button>
	);
}

const MarkRead = ({ row, need, action }: Props) => (
	<Do action={action} look="plain" work={(ask) => ask("markRead", { instance: row.address, at: need.at })}>
		Mark as read
	</Do>
);

function Budget(props: Props & { need: { kind: "budget" } }) {
	const { row, need, action } = props;
	const { total } = need;
	const inTokens = total?.unit === "tokens";
	const [spent, cap = 1] = total ? [total.spent, total.limit] : [row.cost, row.budget];
	const amount = (value: number) => (inTokens ? `${value.toLocaleString("en")} tokens` : dollars(value));
	function raise(event: Event): void {
		const option = !total ? "addBudget" : inTokens ? "addMaxTokens" : "addTotalBudget";
		const more = Number(valuesOf(event).more);
		void action.run(async (ask) => {
			await ask("resume", { instance: row.address, [option]: more });
			toast(`${row.label} may now spend ${amount(cap + more)}.`);
		});
	}
	return (
		<>
			<p>{row.task}</p>
			<p class="quiet">
				{total ? `Its tree has spent ${amount(spent)} of ${amount(cap)}.` : `It has spent ${costOf(row)}.`}
			</p>
			<form class="buttons" onSubmit={raise}>
				<label class="amount">
					{inTokens ? "tokens" : "$"}
					<input
						name="more"
						type="number"
						required
						min={inTokens ? 1 : 0.001}
						step={inTokens ? 1 : "any"}
						defaultValue={String(Math.ceil(Math.max(cap, spent)))}
						aria-label={inTokens ? "Tokens to add" : "Dollars to add"}
					/>
				</label>
				<button type="submit" aria-disabled={action.isBusy}>
					Add
				</button>
				{!total && <MarkRead {...props} />}
			</form>
		</>
	);
}

function FinishedTry({ name, action }: { name: string; action: Action }) {
	const candidates = candidatesOf(name);
	const markAll: Work = (ask) =>
		Promise.all(
			candidates.flatMap(({ address, needs = [] }) =>
				needs.flatMap(({ kind, at }) => (kind === "finished" ? ask("markRead", { instance: address, at }) : [])),
			),
		);
	return (
		<>
			<p>{candidates[0]?.task}</p>
			<p class="facts">
				{candidates.filter((one) => !isBusy(one)).length} of {candidates.length} tries have ended
			</p>
			<div class="buttons">
				<a class="button" href={pathTo("try", name)}>
					Compare
				</a>
				<Do action={action} look="plain" work={markAll}>
					Mark as read
				</Do>
			</div>
		</>
	);
}

function Finished(props: Props) {
	const { address, note, work, lastCheck } = props.row;
	const hasWork = Boolean(work?.fileCount);
	return (
		<>
			{!props.isInside && (
				<p class="clamped">
					<Sentence text={note} />
				</p>
			)}
			{(hasWork || lastCheck) && (
				<p class="facts">
					{work && hasWork && <Size {...work} />}
					{lastCheck && <CheckFact check={lastCheck} />}
				</p>
			)}
			<div class="buttons">
				{(hasWork || !props.isInside) && (
					<a class="button" href={hasWork ? pathTo("i", address, "review") : pathTo("i", address)}>
						{hasWork ? "Review" : "Open"}
					</a>
				)}
				<MarkRead {...props} />
			</div>
		</>
	);
}

function Body(props: Props) {
	const { row, need, action } = props;
	const instance = row.address;
	switch (need.kind) {
		case "question":
			return (
				<>
					<p>{need.question.title}</p>
					{need.question.message && <p class="quiet">{need.question.message}</p>}
					<AnswerForm question={need.question} action={action} />
				</>
			);
		case "budget":
			return <Budget {...props} need={need} />;
		case "failure": {
			const { failure, error = "It gave no reason. Its conversation shows how far it got." } = need;
			return (
				<>
					<p>{failure?.task ?? row.task}</p>
					<p class="quiet clamped">
						<Sentence text={readableError(error)} />
					</p>
					<div class="buttons">
						{row.work && row.work.fileCount > 0 && !failure?.retryable && (
							<a class="button" href={pathTo("i", instance, "review")}>
								Review
							</a>
						)}
						{failure?.retryable && (
							<Do action={action} work={(ask) => ask("retry", { instance, id: failure.id })}>
								Retry
							</Do>
						)}
						<MarkRead {...props} />
					</div>
				</>
			);
		}
		case "down":
			return (
				<>
					<p class="quiet">{row.note}</p>
					<div class="buttons">
						<Do action={action} work={(ask) => ask("resume", { instance })}>
							Resume
						</Do>
						<Do action={action} look="plain" work={(ask) => ask("stop", { instance })}>
							Leave it stopped
						</Do>
					</div>
				</>
			);
		case "stall":
			return (
				<>
					<p class="quiet">No output from {row.note || "its run"}. It may only be slow.</p>
					<div class="buttons">
						<Do action={action} work={(ask) => ask("abort", { instance })}>
							Abort
						</Do>
					</div>
				</>
			);
		case "finished":
			return <Finished {...props} />;
	}
}

/** With `isInside`, it is shown in the instance's own conversation. */
export function NeedCard({ row, need, isInside }: Need & { isInside?: boolean }) {
	const action = useAction();
	const tryName = need.kind === "finished" && !isInside ? row.candidateOf : undefined;
	const [icon, tone, verb] = KINDS[need.kind];
	const wasDropped = need.kind === "failure" && need.failure?.kind === "aborted";
	const said = tryName ? "has results" : wasDropped ? "dropped a task" : verb;
	const name = tryName ?? row.label;
	return (
		<article class="need" aria-label={`${name} ${said}`}>
			<Icon name={tryName ? "columns" : icon} tone={tone} />
			<div>
				<p class="need-head">
					{isInside ? <b>{name}</b> : <a href={tryName ? pathTo("try", tryName) : pathTo("i", row.address)}>{name}</a>}
					<span class="quiet">{said}</span>
					<span class="meta">
						{!isInside && !tryName && row.id !== row.address && <span class="tag">{row.machine}</span>}
						{need.at && <Age at={need.at} />}
					</span>
				</p>
				{tryName ? <FinishedTry name={tryName} action={action} /> : <Body {...{ row, need, action, isInside }} />}
				<ActionState action={action} />
			</div>
		</article>
	);
}

export const keyOfNeed = (row: Row, need: Attention): string => `${row.address} ${need.key}`;
