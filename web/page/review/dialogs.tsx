// Checking an instance's work, and bringing it home.
import { useState } from "preact/hooks";
import type { CheckRun, Landing, Pulled } from "../../../client/index.ts";
import { plural } from "../../../protocol/text.ts";
import type { Row } from "../../messages.ts";
import { Output } from "../instance/steps.tsx";
import { ask as askQuietly } from "../link/ask.ts";
import { useAction } from "../link/use-request.ts";
import { Dialog, Field, FormDialog, Tick, valuesOf } from "../parts/form.tsx";
import { Icon } from "../parts/icon.tsx";
import { ActionState, toast } from "../parts/notices.tsx";
import { go } from "../state/route.ts";

type Props = { row: Row; onClose(): void };

const CODE = { class: "mono", autocapitalize: "off", autocomplete: "off", spellcheck: false } as const;

function landedInWords(landing: Landing | undefined): string[] {
	if (!landing || landing.status === "failed") return [];
	const { commits, branch, check, notes } = landing;
	const last = commits.at(-1);
	if (!last) return [`${branch} has all of this work already.`, ...notes];
	return [`Landed on ${branch} as \`${last.id.slice(0, 7)}\`${check ? ", and the check passed" : ""}.`, ...notes];
}

const pulledInWords = ({ stat, branch, root, notes }: Pulled): string[] => [
	stat.fileCount === 0 && !branch
		? `There is nothing new for ${root}.`
		: `Pulled ${plural(stat.fileCount, "file")} into ${branch ? `the branch ${branch}` : root}.`,
	...notes,
];

/** Taking the work settles the outcome that announced it. If this fails, that outcome only stays in the inbox. */
function settle({ address, needs }: Row): void {
	const at = needs?.find(({ kind }) => kind === "finished")?.at;
	if (at) askQuietly("markRead", { instance: address, at }).catch(() => {});
}

const Message = ({ row }: { row: Row }) => (
	<Field label="Commit message" hint="optional">
		<textarea name="message" rows={2} placeholder={row.task} />
	</Field>
);

const Trust = ({ row }: { row: Row }) =>
	row.id === row.address ? null : (
		<Tick name="trust">Let the check and my git hooks run code from {row.machine} outside a sandbox</Tick>
	);

export function CheckDialog({ row, onClose }: Props) {
	const action = useAction();
	const [result, setResult] = useState<CheckRun>();
	function onSubmit(event: Event): void {
		const { command } = valuesOf(event);
		setResult(undefined);
		void action.run(async (ask) => setResult(await ask("check", { instance: row.address, command })));
	}
	return (
		<Dialog title="Run the check" onClose={onClose}>
			<form class="stack" onSubmit={onSubmit}>
				<Field label="Command" hint={`runs in its files on ${row.machine}`}>
					<input name="command" {...CODE} defaultValue={row.lastCheck?.command} placeholder="The repository's check" />
				</Field>
				<ActionState action={action} />
				<p class="fact" role="status">
					{result && <Icon name={result.passed ? "done" : "cross"} tone={result.passed ? "good" : "bad"} />}
					{result && `${result.command} ${result.passed ? "passed" : `failed with code ${result.exitCode}`}.`}
				</p>
				<Output text={result?.output ?? ""} />
				<button type="submit" class="primary large" aria-disabled={action.isBusy}>
					{action.isBusy && <Icon name="spinner" />}
					Run
				</button>
			</form>
		</Dialog>
	);
}

export const LandDialog = ({ row, onClose }: Props) => (
	<FormDialog
		{...{ title: `Land ${row.label}`, verb: "Land", onClose }}
		submit={async ({ message, check, trust, fix }, ask) => {
			const choices = { message, check, trust: Boolean(trust), fix: Boolean(fix) };
			toast(...landedInWords(await ask("land", { instance: row.address, ...choices })));
			settle(row);
		}}
	>
		<p class="quiet">This commits its work on your checkout's current branch, if the merged result passes the check.</p>
		<Message row={row} />
		<Field label="Check">
			<input
				name="check"
				{...CODE}
				defaultValue={row.lastCheck?.command}
				placeholder="The repository's, if it has one"
			/>
		</Field>
		<Tick name="fix">Send a conflict or a failed check back to the agent</Tick>
		<Trust row={row} />
	</FormDialog>
);

export const PullDialog = ({ row, onClose }: Props) => (
	<FormDialog
		{...{ title: `Pull ${row.label}`, verb: "Pull", onClose }}
		submit={async ({ branch }, ask) => {
			toast(...pulledInWords(await ask("pull", { instance: row.address, branch })));
			settle(row);
		}}
	>
		<p class="quiet">This merges its changes into your working files, and commits nothing.</p>
		<Field label="Or make a branch of them" hint="optional">
			<input name="branch" {...CODE} />
		</Field>
	</FormDialog>
);

export function KeepDialog({ row, onClose }: Props) {
	const [land, setLand] = useState(true);
	return (
		<FormDialog
			{...{ title: `Keep ${row.label}`, verb: land ? "Keep and land" : "Keep and pull", onClose }}
			submit={async ({ message, trust }, ask) => {
				const kept = await ask("keep", { instance: row.address, land, message, trust: Boolean(trust) });
				const stayed = kept.others.flatMap(({ instance, error }) =>
					error ? `${instance.label} was not removed. ${error.message}` : [],
				);
				toast(...(kept.pulled ? pulledInWords(kept.pulled) : landedInWords(kept.landed)), ...stayed, ...kept.warnings);
				settle(row);
				go("");
			}}
		>
			<p class="quiet">The other candidates are then removed. Their diffs are saved for 30 days.</p>
			<Field label="Its work">
				<select onChange={({ currentTarget }) => setLand(currentTarget.value === "land")}>
					<option value="land">Land it on the current branch</option>
					<option value="pull">Pull it into my working files</option>
				</select>
			</Field>
			{land && <Message row={row} />}
			{land && <Trust row={row} />}
		</FormDialog>
	);
}
