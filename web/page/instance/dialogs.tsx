// What can be done to an instance as a whole.
import type { Instance, Machine, StartedInstance } from "../../../client/index.ts";
import type { Item, Row } from "../../messages.ts";
import { useAction, useQuery } from "../link/use-request.ts";
import { costOf } from "../parts/facts.tsx";
import { Dialog, Field, FormDialog, Tick } from "../parts/form.tsx";
import { Icon, type IconName } from "../parts/icon.tsx";
import { ActionState, Loading, Problem, toast } from "../parts/notices.tsx";
import { isBusy } from "../state/fleet.ts";
import { go } from "../state/route.ts";
import { draftFor } from "./composer.tsx";

export type Opened =
	{ name: "menu" | "model" | "clone" | "move" | "remove" } | { name: "fork"; message: Item & { kind: "user" } };
export type Open = (opened: Opened | undefined) => void;
type Props = { opened: Opened; open: Open; row: Row; instance?: Instance };
type Part = Props & { onClose(): void };

function showStarted({ address, label, machine, notes }: StartedInstance, did: string): void {
	toast(`${did} ${label} on ${machine}.`, ...notes);
	go("i", address);
}

const machineOption = ({ name, reachable }: Machine) => (
	<option key={name} value={name} disabled={!reachable}>
		{reachable ? name : `${name} (unreachable)`}
	</option>
);

function Menu({ row, instance, open, onClose }: Part) {
	const action = useAction();
	const isDown = ["stopped", "error"].includes(row.state);
	const facts = {
		Model: row.model,
		Cost: costOf(row),
		Context: instance?.contextPercent === undefined ? undefined : `${instance.contextPercent}% used`,
		[instance?.origin ? "Copy of" : "Folder"]: instance?.origin ?? instance?.cwd,
	};
	const item = (icon: IconName, text: string, onClick: () => void) => (
		<button type="button" class="plain" aria-disabled={action.isBusy} onClick={onClick}>
			<Icon name={icon} />
			{text}
		</button>
	);
	const switchOver = () =>
		action.run((ask) => ask(isDown ? "resume" : "stop", { instance: row.address }).then(onClose));
	return (
		<Dialog title={row.label} onClose={onClose}>
			<dl class="pairs">
				{Object.entries(facts).flatMap(([name, value]) =>
					value ? [<dt key={name}>{name}</dt>, <dd key={`${name} value`}>{value}</dd>] : [],
				)}
			</dl>
			<div class="menu">
				{item("thought", "Change the model", () => open({ name: "model" }))}
				{item("copy", "Clone", () => open({ name: "clone" }))}
				{item("move", "Move to another machine", () => open({ name: "move" }))}
				{item(isDown ? "play" : "stop", isDown ? "Resume" : "Stop", switchOver)}
				{item("trash", "Remove", () => open({ name: "remove" }))}
			</div>
			<ActionState action={action} />
		</Dialog>
	);
}

function ChangeModel({ row, onClose }: Part) {
	const { data, failure, reload } = useQuery("machines", {});
	const models = new Set([row.model ?? [], data?.find(({ name }) => name === row.machine)?.models ?? []].flat());
	return (
		<FormDialog
			{...{ title: "Change the model", verb: "Change", onClose }}
			submit={({ model = "" }, ask) => ask("setModel", { instance: row.address, model })}
		>
			<Field label="Model" hint={`that ${row.machine} can use`}>
				<select name="model">
					{[...models].map((model) => (
						<option key={model}>{model}</option>
					))}
				</select>
			</Field>
			{!data && !failure && <Loading>Asking for its models…</Loading>}
			<Problem failure={failure} retry={reload} />
		</FormDialog>
	);
}

function Copy({ row, opened, onClose }: Part) {
	const others = useQuery("machines", {}).data?.filter(({ name }) => name !== row.machine) ?? [];
	const message = opened.name === "fork" ? opened.message : undefined;
	return (
		<FormDialog
			{...{ title: message ? "Fork from this message" : "Clone", verb: message ? "Fork" : "Clone", onClose }}
			submit={async ({ label, to, worktree }, ask) => {
				const copy = { instance: row.address, label, to, worktree: Boolean(worktree) };
				if (!message) return showStarted(await ask("clone", copy), "Started");
				const { entryId, text, sentAtMs } = message;
				const started = await ask("fork", { ...copy, entryId, text, sentAtMs });
				draftFor(started.address).value = text;
				showStarted(started, "Started");
			}}
		>
			<p class="quiet">
				{message
					? "A new instance gets the conversation up to this message, which you can then edit and send. Its files are as they are now."
					: "A new instance gets the conversation so far. This one carries on."}
			</p>
			<Field label="Name" hint="optional">
				<input name="label" autocapitalize="off" autocomplete="off" />
			</Field>
			{others.length > 0 && (
				<Field label="Machine">
					<select name="to">
						<option value="">{row.machine}</option>
						{others.map(machineOption)}
					</select>
				</Field>
			)}
			<Tick name="worktree" on>
				Give it its own copy of the files
			</Tick>
		</FormDialog>
	);
}

function Move({ row, onClose }: Part) {
	const { data, failure, reload } = useQuery("machines", {});
	const others = data?.filter(({ name }) => name !== row.machine) ?? [];
	if (others.length === 0)
		return (
			<Dialog title="Move to another machine" onClose={onClose}>
				<Problem failure={failure} retry={reload} />
				{!data && !failure && <Loading>Looking for machines…</Loading>}
				{data && (
					<p class="quiet">
						There is no other machine yet. Pair one with <code>pi-fleet init</code> and <code>pi-fleet invite</code>.
					</p>
				)}
			</Dialog>
		);
	return (
		<FormDialog
			{...{ title: "Move to another machine", verb: "Move", onClose }}
			submit={async ({ to = "", now }, ask) =>
				showStarted(await ask("move", { instance: row.address, to, now: Boolean(now) }), "It is now")
			}
		>
			<p class="quiet">It takes its conversation and its uncommitted code along.</p>
			<Field label="Machine">
				<select name="to" required>
					{others.map(machineOption)}
				</select>
			</Field>
			{isBusy(row) && <Tick name="now">Abort its turn, instead of waiting for the end</Tick>}
		</FormDialog>
	);
}

const Remove = ({ row, onClose }: Part) => (
	<FormDialog
		{...{ title: `Remove ${row.label}`, verb: "Remove", onClose }}
		submit={async (_, ask) => {
			toast(`Removed ${row.label}.`, ...(await ask("remove", { instance: row.address })).notes);
			go("");
		}}
	>
		<p class="quiet">Its session file is kept. It is not removed while it is busy, or if its work is nowhere else.</p>
	</FormDialog>
);

const DIALOGS = { menu: Menu, model: ChangeModel, clone: Copy, fork: Copy, move: Move, remove: Remove };

export function InstanceDialog(props: Props) {
	const Chosen = DIALOGS[props.opened.name];
	return <Chosen {...props} onClose={() => props.open(undefined)} />;
}
