// A model of who wrote what, which says exactly what HEAD, the index and every working file must hold after each step.
// A slot is one line of a shared file, or a whole file. Each has one author, and every value is written only once.
import * as fc from "fast-check";
import { expect } from "vitest";
import { git, readTree, writeFiles } from "../support/git.ts";
import { copyHere, land, pull, send, sync } from "./machines.ts";

const AUTHORS = ["user", "near", "far"];
const SHARED_FILES = ["a", "b"];
const FILES = [...SHARED_FILES, "own"];
const SLOTS = FILES.flatMap((file) => AUTHORS.map((author) => `${file}-${author}`));
const REFUSALS = { pull: "pull_conflict", land: "uncommitted_edits" };

const WEIGHTS = { agentEdit: 6, userEdit: 2, stage: 1, commit: 2, reword: 2, discard: 1, sync: 3, pull: 2, land: 3 };
export const STEPS = fc.record({
	kind: fc.constantFrom(...Object.entries(WEIGHTS).flatMap(([kind, weight]) => Array(weight).fill(kind))),
	agent: fc.constantFrom("near", "far"),
	file: fc.constantFrom(...FILES),
	/** The agent commits its edit, or lands with its commits kept. */
	commits: fc.boolean(),
});

function filesOf(values) {
	const section = (slot) => `${slot}\nbegins\n${values[slot] ?? "unset"}\nends\n`;
	return Object.fromEntries([
		...SHARED_FILES.map((file) => [file, AUTHORS.map((author) => section(`${file}-${author}`)).join("")]),
		...AUTHORS.flatMap((author) =>
			values[`own-${author}`] ? [[`own-${author}`, `${values[`own-${author}`]}\n`]] : [],
		),
	]);
}

/** The files of HEAD, or with no `commit` of the index. */
function storedFiles(root, commit = "") {
	const paths = git(root, ...(commit ? ["ls-tree", "--name-only", commit] : ["ls-files"])).split("\n");
	return Object.fromEntries(paths.map((path) => [path, `${git(root, "show", `${commit}:${path}`)}\n`]));
}

export async function playSteps({ a, b, repository }, name, steps, completed) {
	let [head, index, home, count] = [{}, {}, { "a-user": "travelled", "own-user": "travelled too" }, 0];
	const source = repository(filesOf(head), name);
	writeFiles(source, filesOf(home));
	const start = (store, copy) => ({ ...copy, store, values: { ...home }, syncedTo: {}, unpulled: {}, unlanded: {} });
	const agents = { near: start(a, await copyHere(a, source)), far: start(b, await send(a, b, source)) };
	/** Slots that the user has written over, and that their agent leaves alone until it has synced. */
	const reworded = new Set();

	function commitAll() {
		git(source, "add", "--all");
		git(source, "commit", "--allow-empty", "-m", "User");
		[head, index] = [{ ...home }, { ...home }];
	}

	/** The user may have thrown away or staged pulled work that the agent has changed since. Nothing else is in the way. */
	const mayBeRefused = (kind, { unpulled, lastPulled = {} }) =>
		Object.keys(unpulled).some(
			(slot) =>
				lastPulled[slot] && (home[slot] !== lastPulled[slot] || (kind === "land" && index[slot] !== head[slot])),
		);

	const actions = {
		agentEdit(agent, slot, commits) {
			if (reworded.has(slot)) return;
			for (const values of [agent.values, agent.unpulled, agent.unlanded]) values[slot] = `edit ${count}`;
			writeFiles(agent.root, filesOf(agent.values));
			if (commits) git(agent.root, "add", "--all");
			if (commits) git(agent.root, "commit", "-m", `Edit ${count}`);
		},
		userEdit(_, slot) {
			home[slot.replace(/-.*/, "-user")] = `edit ${count}`;
			writeFiles(source, filesOf(home));
		},
		stage() {
			git(source, "add", "--all");
			index = { ...home };
		},
		commit: commitAll,
		reword(agent, slot) {
			if (slot in agent.unlanded || !head[slot]) return;
			home[slot] = `reworded ${count}`;
			reworded.add(slot);
			writeFiles(source, filesOf(home));
			commitAll();
		},
		discard() {
			git(source, "reset", "--hard");
			git(source, "clean", "-fd");
			[home, index] = [{ ...head }, { ...head }];
		},
		async sync(agent, slot) {
			await sync(agent.store, a, agent.workspace);
			for (const other of SLOTS)
				if (head[other] !== agent.syncedTo[other] && !(other in agent.unlanded)) agent.values[other] = head[other];
			for (const file of FILES) reworded.delete(slot.replace(/.*-/, `${file}-`));
			agent.syncedTo = { ...head };
		},
		async pull(agent) {
			await pull(agent.store, a, agent.workspace);
			Object.assign(home, agent.unpulled);
			Object.assign(agent, { lastPulled: { ...agent.lastPulled, ...agent.unpulled }, unpulled: {} });
		},
		async land(agent, _, keepCommits) {
			await land(agent.store, a, agent.workspace, { keepCommits });
			for (const values of [head, index, home]) Object.assign(values, agent.unlanded);
			Object.assign(agent, { unlanded: {}, unpulled: {}, lastPulled: {} });
		},
	};

	for (const { kind, agent: author, file, commits } of steps) {
		const agent = agents[author];
		const story = `step ${++count}: ${kind} ${author}`;
		try {
			await actions[kind](agent, `${file}-${author}`, commits);
			if (!["sync", "pull", "land"].includes(kind)) continue;
			completed.add(kind);
		} catch (error) {
			if (error.code !== REFUSALS[kind] || !mayBeRefused(kind, agent)) throw new Error(story, { cause: error });
		}
		const found = [storedFiles(source, "HEAD"), storedFiles(source), readTree(source), readTree(agent.root)];
		expect(found, story).toEqual([head, index, home, agent.values].map(filesOf));
	}
}
