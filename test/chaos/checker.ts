// Holds the design's promises against the ledger and the disk. It takes the product's word for nothing but what the
// product told the user, and imports none of its code.

import { jobOf, type Ledger, type Prompt } from "./ledger.ts";
import type { Remains, Stored } from "./remains.ts";
import { misdelivered } from "./results.ts";
import { answerTo, checkFor, kindOf, writesFile } from "./script.ts";
import { overspending } from "./totals.ts";

export type Evidence = Remains & {
	ledger: Ledger;
	/** The checkout that work starts from and is pulled to, and the uncommitted file that it had at first. */
	project: { root: string; draft: string };
	/** The command lines of the processes that outlived the final stop. */
	survivors: string[];
	/** The prompts that were sent once all faults were over. */
	rollCall: Prompt[];
};

/** After these, the user knows that the request may have taken effect. */
const IN_DOUBT = ["outcome_unknown", "supervisor_unavailable"];
/** What a request may meet when processes die, links fail, and two people drive one instance. */
const FAIR_ERRORS = [
	...IN_DOUBT,
	...[
		"unreachable",
		"not_running",
		"start_failed",
		"aborted",
		"moving",
		"moved",
		"unknown_instance",
		"unknown_question",
	],
];

const isAnswered = ({ outcome }: Prompt) => outcome?.kind === "answered";
const repeated = (items: string[]) => new Set(items.filter((item, at) => items.indexOf(item) !== at));
const ownersOf = (job: string, { records }: Evidence): Stored[] =>
	records.filter(({ label, movedTo }) => jobOf(label) === job && !movedTo);

/** The job's answered prompts up to a time, with those that its ancestors had answered before it was cloned. */
function answeredIn(job: string, ledger: Ledger, before = Number.POSITIVE_INFINITY): Prompt[] {
	const { parent, askedAt } = ledger.jobs.get(job) ?? {};
	const own = ledger.prompts.filter((sent) => sent.job === job && isAnswered(sent) && Number(sent.endedAt) < before);
	return parent ? [...answeredIn(parent, ledger, askedAt), ...own] : own;
}

/** Says what is wrong with what the user was told about a prompt, if anything is. */
function untruth({ token, job, sentAt, endedAt = 0, accepted, outcome, error = "" }: Prompt, ledger: Ledger) {
	const heard = ledger.heard.includes(token);
	if (!accepted) return heard && !IN_DOUBT.includes(error) && `was refused with ${error}, and ran`;
	if (!outcome) {
		const forgotten = error === "unknown_instance" && ledger.moved.has(job);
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

function* missingFiles(dir: string, prompts: Prompt[], { directories, project }: Evidence) {
	const names = [project.draft, ...prompts.map(({ token }) => token).filter(writesFile)];
	for (const name of names) if (!directories.get(dir)?.get(`${name}.txt`)?.startsWith(`${name}\n`)) yield `${name}.txt`;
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
			for (const { sessionFile } of ownersOf(job, evidence)) {
				const said = new Set(evidence.sessions.get(sessionFile)?.map(({ role, text }) => `${role} ${text}`));
				for (const { token } of answeredIn(job, evidence.ledger))
					if (!said.has(`user ${token}`) || !said.has(`assistant ${answerTo(token)}`))
						yield `${token} was answered, and is not in the session of ${job}`;
			}
		}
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
			if (owners.length !== 1) yield `${job} ends with ${owners.length} owners`;
			if (owners.some(({ moving }) => moving)) yield `the move of ${job} never ended`;
		}
	},

	*"no-lost-file"(evidence) {
		const { ledger, project } = evidence;
		for (const job of ledger.jobs.keys())
			for (const { cwd } of ownersOf(job, evidence))
				for (const name of missingFiles(cwd, answeredIn(job, ledger), evidence)) yield `${job} has lost ${name}`;
		const pulled = ledger.pulls.flatMap(({ job, askedAt }) => answeredIn(job, ledger, askedAt));
		for (const name of missingFiles(project.root, [...new Set(pulled)], evidence)) yield `the project lacks ${name}`;
	},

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
		for (const { action, about, code, message } of ledger.requests)
			if (code !== "ok" && !FAIR_ERRORS.includes(code)) yield `${action} ${about}: ${code}: ${message}`;
		for (const prompt of rollCall) if (!isAnswered(prompt)) yield `${prompt.job} does not answer after the faults`;
	},
} satisfies Record<string, (evidence: Evidence) => Iterable<string>>;

export type PromiseName = keyof typeof PROMISES;
export type Violation = { promise: PromiseName; detail: string };

export const check = (evidence: Evidence): Violation[] =>
	Object.entries(PROMISES).flatMap(([promise, breaches]) =>
		[...breaches(evidence)].map((detail) => ({ promise: promise as PromiseName, detail })),
	);
