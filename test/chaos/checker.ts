// Holds the design's promises against the ledger and the disk. It takes the product's word for nothing but what the
// product told the user, and imports none of its code.

import { halfChanges, tornCopies, uncheckedLandings } from "./changes.ts";
import { lineOf, readState } from "./checkout-state.ts";
import { IN_DOUBT, unexplainedErrors } from "./errors.ts";
import { jobOf, type Ledger, type Prompt } from "./ledger.ts";
import { DRAFT } from "./origin.ts";
import type { Remains, Stored } from "./remains.ts";
import { misdelivered } from "./results.ts";
import { answerTo, checkFor, kindOf, tokenIn, writesFile } from "./script.ts";
import { stalledPrompts } from "./stalls.ts";
import { overspending } from "./totals.ts";

export type Evidence = Remains & {
	ledger: Ledger;
	/** The checkout that the conversations start from and are pulled to. */
	project: string;
	/** The command lines of the processes that outlived the final stop. */
	survivors: string[];
	/** The prompts that were sent once all faults were over. */
	rollCall: Prompt[];
};

const isAnswered = ({ outcome }: Prompt) => outcome?.kind === "answered";
const repeated = (items: string[]) => new Set(items.filter((item, at) => items.indexOf(item) !== at));
const ownersOf = (job: string, { records }: Evidence): Stored[] =>
	records.filter(({ label, movedTo }) => jobOf(label) === job && !movedTo);

/** The job's answered prompts up to a time, with those that its ancestors had answered before it was cloned. */
function answeredIn(job: string, ledger: Ledger, before = Number.POSITIVE_INFINITY): Prompt[] {
	const { parent, askedAt = before, forkedAt } = ledger.jobs.get(job) ?? {};
	const own = ledger.prompts.filter((sent) => sent.job === job && isAnswered(sent) && Number(sent.endedAt) < before);
	return parent ? [...answeredIn(parent, ledger, Math.min(before, forkedAt?.sentAt ?? askedAt)), ...own] : own;
}

/** Says what is wrong with what the user was told about a prompt, if anything is. */
function untruth({ token, job, sentAt, endedAt = 0, accepted, outcome, error = "" }: Prompt, ledger: Ledger) {
	const heard = ledger.heard.includes(token);
	if (!accepted) return heard && !IN_DOUBT.includes(error) && `was refused with ${error}, and ran`;
	if (!outcome) {
		const forgotten = error === "unknown_instance" && (ledger.moved.has(job) || ledger.mayBeRemoved(job));
		const damaged = error === "outcome_unknown" && ledger.damaged.some((file) => file.endsWith(`/${token}.json`));
		return !forgotten && !damaged && `was accepted, and then had no outcome but ${error}`;
	}
	// Crashes can cut off two rounds running before either has written its file.
	if (outcome.kind === "failed" && outcome.check?.limit !== "no_change")
		return !(heard && kindOf(token) === "fail") && "is said to have failed, and did not";
	if (outcome.kind === "answered") {
		// A crash can keep a prompt from the model until a later round of its job brings it along.
		const asked = ledger.modelRequests.some((request) => request.token === token && !request.refused);
		const given =
			(heard || (checkFor(token) !== undefined && asked)) &&
			kindOf(token) !== "fail" &&
			outcome.text === answerTo(token);
		return !given && `is said to be answered with "${outcome.text}", which the model did not say`;
	}
	const disrupted = ledger.disruptions.some(
		(hit) => (hit.job ?? job) === job && hit.from <= endedAt && hit.to >= sentAt,
	);
	return !disrupted && `was ${outcome.kind}, though nothing stopped or killed ${job}`;
}

const writtenBy = (prompts: Prompt[]) => prompts.map(({ token }) => token).filter(writesFile);

/** The tokens of the files that the job was told it has, by answered prompts and by a ticket's edits. */
const workOf = (job: string, ledger: Ledger): string[] => [
	...writtenBy(answeredIn(job, ledger)),
	...ledger.edits.filter((edit) => edit.job === job).map(({ token }) => token),
];

const missingFrom = (dir: string, tokens: string[], { directories }: Evidence): string[] =>
	[...new Set([DRAFT, ...tokens])].filter((name) => !directories.get(dir)?.get(`${name}.txt`)?.startsWith(`${name}\n`));

/** The messages of a job. One that was removed or handed off is looked for in the sessions that it had. */
function messagesOf(job: string, evidence: Evidence): Set<string> {
	const { ledger, sessions } = evidence;
	const current = ownersOf(job, evidence).map(({ sessionFile }) => sessionFile);
	const handedOff = ledger.prompts.some((sent) => sent.job === job && kindOf(sent.token) === "handoff");
	const instances = [...ledger.instances.values()].filter(({ label }) => jobOf(label) === job);
	const earlier = handedOff || current.length === 0 ? instances.flatMap(({ sessionFiles }) => [...sessionFiles]) : [];
	const entries = [...current.slice(0, 1), ...earlier].flatMap((file) => sessions.get(file) ?? []);
	return new Set(entries.map(({ role, text }) => `${role} ${tokenIn(text) ?? text}`));
}

/** Each promise yields the ways in which it was broken. */
const PROMISES = {
	*"at-most-once"({ ledger, directories }) {
		for (const token of repeated(ledger.heard)) yield `the model was given ${token} more than once`;
		for (const [dir, files] of directories)
			for (const [name, text = ""] of files) if (/\n./.test(text)) yield `${dir}/${name} was written more than once`;
	},

	*"true-outcomes"({ ledger }) {
		for (const prompt of ledger.prompts) {
			const wrong = untruth(prompt, ledger);
			if (wrong) yield `${prompt.token} ${wrong}`;
		}
	},

	*"done-means-checked"({ ledger }) {
		const passed = ledger.passedChecks();
		for (const { token, outcome } of ledger.prompts.filter(isAnswered))
			if (checkFor(token) && !(outcome?.check?.passed && passed.includes(token)))
				yield `${token} is answered, and its check did not pass`;
	},

	*"questions-wait"({ ledger }) {
		for (const { token } of ledger.prompts.filter(isAnswered))
			if (kindOf(token) === "ask" && !ledger.confirmed.has(token)) yield `${token} went on, and nobody had answered`;
	},

	*"no-lost-message"(evidence) {
		for (const job of evidence.ledger.jobs.keys()) {
			const said = messagesOf(job, evidence);
			for (const { token } of answeredIn(job, evidence.ledger))
				if (!said.has(`user ${token}`) || !said.has(`assistant ${answerTo(token)}`))
					yield `${token} was answered, and is not in the session of ${job}`;
		}
	},

	*"fork-goes-back"(evidence) {
		for (const [job, { forkedAt }] of evidence.ledger.jobs)
			if (forkedAt && messagesOf(job, evidence).has(`user ${forkedAt.token}`))
				yield `${job} was forked before ${forkedAt.token}, and has it`;
	},

	*"one-writer"({ ledger, sessions }) {
		const sightings = ledger.sightings();
		for (const { pi, sessionFile, beside } of sightings)
			if (sightings.some((other) => other.sessionFile === sessionFile && beside.includes(other.pi)))
				yield `Pi ${pi} opened ${sessionFile} while another had it open`;
		// Nothing in a run branches within a file, so each entry follows the one above it.
		for (const [file, entries] of sessions)
			if (entries.some(({ parentId }, at) => parentId !== (entries[at - 1]?.id ?? null))) yield `${file} forks`;
	},

	*"one-owner"(evidence) {
		const sightings = evidence.ledger.sightings().filter(({ label }) => jobOf(label));
		for (const { pi, label, beside } of sightings)
			if (sightings.some((other) => jobOf(other.label) === jobOf(label) && beside.includes(other.pi)))
				yield `Pi ${pi} started for ${label} while another ran it`;
		for (const job of evidence.ledger.jobs.keys()) {
			const owners = ownersOf(job, evidence);
			const isRemoved = owners.length === 0 && evidence.ledger.mayBeRemoved(job);
			if (owners.length !== 1 && !isRemoved) yield `${job} ends with ${owners.length} owners`;
			if (owners.some(({ moving }) => moving)) yield `the move of ${job} never ended`;
		}
	},

	*"no-lost-file"(evidence) {
		const { ledger, project } = evidence;
		for (const job of ledger.jobs.keys())
			for (const { cwd } of ownersOf(job, evidence))
				for (const name of missingFrom(cwd, workOf(job, ledger), evidence)) yield `${job} has lost ${name}.txt`;
		const pulled = ledger.pulls.flatMap(({ job, askedAt }) => writtenBy(answeredIn(job, ledger, askedAt)));
		for (const name of missingFrom(project, pulled, evidence)) yield `the project lacks ${name}.txt`;
	},

	*"rm-loses-nothing"(evidence) {
		const { ledger, patches } = evidence;
		const isSaved = (name: string) => ledger.givenUp.has(name) && patches.some((text) => text.includes(`\n+${name}\n`));
		const isOnBranch = (name: string, origin: string) =>
			readState(origin, ["branch"]).has(lineOf("branch", `${name}.txt`, `${name}\n`));
		for (const [job, { origin }] of ledger.jobs)
			if (ownersOf(job, evidence).length === 0)
				for (const name of missingFrom(origin, workOf(job, ledger), evidence))
					if (!isSaved(name) && !isOnBranch(name, origin))
						yield `${job} is removed, and ${name}.txt is not in ${origin}`;
	},

	"all-or-nothing": halfChanges,

	"only-checked-lands": uncheckedLandings,

	"whole-copies": tornCopies,

	"total-holds": overspending,

	"results-once": misdelivered,

	*"no-leaked-process"({ survivors }) {
		for (const command of survivors) yield `still running: ${command}`;
	},

	*"supervisor-lives"({ ledger: { supervisors }, complaints }) {
		for (const name of supervisors.seen.difference(supervisors.ended)) yield `supervisor ${name} ended by itself`;
		for (const complaint of new Set(complaints)) yield `logged: ${complaint}`;
	},

	*recovers({ ledger, rollCall }) {
		yield* unexplainedErrors(ledger);
		yield* stalledPrompts(ledger);
		for (const prompt of rollCall) if (!isAnswered(prompt)) yield `${prompt.job} does not answer after the faults`;
	},
} satisfies Record<string, (evidence: Evidence) => Iterable<string>>;

export type PromiseName = keyof typeof PROMISES;
export type Violation = { promise: PromiseName; detail: string };

export const check = (evidence: Evidence): Violation[] =>
	Object.entries(PROMISES).flatMap(([promise, breaches]) =>
		[...breaches(evidence)].map((detail) => ({ promise: promise as PromiseName, detail })),
	);
