// Small facts about an instance, shown the same way on every screen.
import { signal } from "@preact/signals";
import type { CheckResult } from "../../../client/index.ts";
import { dollars, plural } from "../../../protocol/text.ts";
import type { Row, State } from "../../messages.ts";
import { Icon, type IconName, type Tone } from "./icon.tsx";

const STATES: Record<State, [IconName, Tone]> = {
	working: ["spinner", "accent"],
	starting: ["spinner", "quiet"],
	stopping: ["spinner", "quiet"],
	waiting: ["question", "warn"],
	paused: ["pause", "warn"],
	idle: ["ring", "good"],
	failed: ["cross", "bad"],
	asleep: ["moon", "quiet"],
	stopped: ["stop", "quiet"],
	moved: ["move", "quiet"],
	error: ["alert", "bad"],
	unreachable: ["alert", "bad"],
};

export const StateIcon = ({ state, silent }: { state: State; silent?: boolean }) => (
	<Icon name={STATES[state][0]} tone={STATES[state][1]} label={silent ? undefined : state} />
);

const nowMs = signal(Date.now());
setInterval(() => {
	nowMs.value = Date.now();
}, 10_000);

export function duration(seconds: number): string {
	if (seconds < 60) return `${Math.round(seconds)}s`;
	if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
	return seconds < 86_400 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

export function Age({ at }: { at: string }) {
	const seconds = (nowMs.value - Date.parse(at)) / 1000;
	return <time dateTime={at}>{seconds < 30 ? "now" : duration(seconds)}</time>;
}

export const costOf = ({ cost, budget, subscription }: Row): string =>
	dollars(cost) + (budget === undefined ? "" : ` of ${dollars(budget)}`) + (subscription ? " (sub)" : "");

export const Counts = ({ insertions, deletions }: { insertions: number; deletions: number }) => (
	<span class="counts">
		<span class="good">+{insertions}</span> <span class="bad">−{deletions}</span>
	</span>
);

export const Size = (size: { fileCount: number; insertions: number; deletions: number }) => (
	<span class="fact">
		{plural(size.fileCount, "file")} <Counts {...size} />
	</span>
);

export const CheckFact = ({ check: { passed, rounds, changedTests } }: { check: CheckResult }) => (
	<>
		<span class="fact">
			<Icon name={passed ? "check" : "close"} tone={passed ? "good" : "bad"} />
			{rounds === 0 ? "Check did not run" : `Check ${passed ? "passed" : "failed"} in round ${rounds}`}
		</span>
		{changedTests && <span class="fact warn">Changed tests: {changedTests.join(", ")}</span>}
	</>
);
