import { useEffect, useState } from "preact/hooks";
import type { Result } from "./link/ask.ts";
import { useLastingAction, useQuery } from "./link/use-request.ts";
import { Field } from "./parts/form.tsx";
import { Icon } from "./parts/icon.tsx";
import { ActionState, Problem, toast } from "./parts/notices.tsx";
import { Screen } from "./parts/screen.tsx";
import { go, route } from "./state/route.ts";
import { stored } from "./state/stored.ts";

const OTHER = "other";
const TYPING_PAUSE_MS = 300;
const BLANK = {
	...{ text: "", label: "", checkout: "", typedCheckout: "", machine: "", model: "", role: "" },
	...{ check: "", command: "", budget: "", tries: "1", files: "copy", sandbox: "" },
};
const CODE = { class: "mono", autocapitalize: "off", autocomplete: "off", spellcheck: false } as const;

/** The form keeps its choices for the next task, and its text through a reload. */
const form = stored("new task", BLANK);

const bind = (name: keyof typeof BLANK, value = form.value[name]) => ({
	value,
	onInput({ currentTarget }: { currentTarget: { value: string } }) {
		form.value = { ...form.value, [name]: currentTarget.value };
	},
});

const option = (value: string, text = value, disabled = false) => (
	<option key={value} value={value} disabled={disabled}>
		{text}
	</option>
);

/** A remembered choice counts only while it is still on offer. */
const among = (offered: string[], choice: string): string => (offered.includes(choice) ? choice : "");

function useSettled(text: string): string {
	const [settled, setSettled] = useState(text);
	useEffect(() => {
		const timer = setTimeout(() => setSettled(text), TYPING_PAUSE_MS);
		return () => clearTimeout(timer);
	}, [text]);
	return settled;
}

function showStarted({ address, tryName, checkout, notes }: Result<"start">): void {
	form.value = { ...form.value, text: "", label: "", tries: "1", checkout };
	toast(...notes);
	if (route.value[0] === "new") go(...(tryName ? ["try", tryName] : ["i", address ?? ""]));
	else toast("The task has started.");
}

export function NewTask() {
	const action = useLastingAction("start", "task", showStarted);
	const { text, label, typedCheckout, check, command, budget, tries, files, sandbox, ...chosen } = form.value;
	const [machinesQuery, checkoutsQuery] = [useQuery("machines", {}), useQuery("checkouts", {})];
	const [machines = [], checkouts = []] = [machinesQuery.data, checkoutsQuery.data];
	const picked = among([...checkouts, OTHER], chosen.checkout) || (checkouts[0] ?? OTHER);
	const checkout = picked === OTHER ? typedCheckout.trim() : picked;
	const rolesQuery = useQuery("roles", { checkout: useSettled(checkout) || "~" });
	const roles = rolesQuery.data?.map(({ name }) => name) ?? [];
	const others = machines.filter(({ self }) => !self);
	const machine = among(
		others.map(({ name }) => name),
		chosen.machine,
	);
	const models = machines.find(({ name, self }) => (machine ? name === machine : self))?.models ?? [];
	const [model, role] = [among(models, chosen.model), among(roles, chosen.role)];
	const isReady = !machinesQuery.isLoading && !checkoutsQuery.isLoading && !(chosen.role && rolesQuery.isLoading);
	const count = Number(tries);

	function onSubmit(event: Event): void {
		event.preventDefault();
		void action.start({
			...{ text, checkout, tries: count, inPlace: files === "place", label: label.trim() || undefined },
			...{ machine: machine || undefined, model: model || undefined, role: role || undefined },
			check: check === "repository" || (check === "command" ? command : undefined),
			sandbox: sandbox ? true : undefined,
			budget: budget ? Number(budget) : undefined,
		});
	}

	return (
		<Screen title="New task">
			<form class="column stack narrower" onSubmit={onSubmit}>
				<Field label="Task">
					<textarea
						rows={5}
						required
						placeholder="What should be done, and how will you know that it is?"
						{...bind("text")}
					/>
				</Field>
				<Problem failure={machinesQuery.failure} retry={machinesQuery.reload} />
				{checkouts.length > 0 && (
					<Field label="Checkout">
						<select {...bind("checkout", picked)}>
							{checkouts.map((path) => option(path, path.replace(/^(.+)\/([^/]+)$/, "$2 · $1")))}
							{option(OTHER, "Another folder…")}
						</select>
					</Field>
				)}
				{picked === OTHER && checkoutsQuery.data && (
					<Field label="Folder" hint="on the computer that serves this page">
						<input required placeholder="~/code/project" {...CODE} {...bind("typedCheckout")} />
					</Field>
				)}
				<div class="fields">
					<Field label="Machine">
						<select {...bind("machine", machine)}>
							{option("", machines.find(({ self }) => self)?.name ?? "Loading…")}
							{others.map(({ name, reachable }) =>
								option(name, reachable ? name : `${name} (unreachable)`, !reachable),
							)}
						</select>
					</Field>
					<Field label="Model">
						<select {...bind("model", model)}>
							{option("", "Default")}
							{models.map((name) => option(name))}
						</select>
					</Field>
					<Field label="Role">
						<select {...bind("role", role)}>
							{option("", "None")}
							{roles.map((name) => option(name))}
						</select>
					</Field>
					<Field label="Check">
						<select {...bind("check")}>
							{option("", role ? "The role's, if any" : "None")}
							{option("repository", "The repository's")}
							{option("command", "A command…")}
						</select>
					</Field>
					{check === "command" && (
						<div class="whole-row">
							<Field label="Command" hint="it works until this passes">
								<input required placeholder="npm test" {...CODE} {...bind("command")} />
							</Field>
						</div>
					)}
					<Field label="Budget" hint={count > 1 ? "$, each" : "$"}>
						<input
							type="number"
							inputMode="decimal"
							min={0.001}
							step="any"
							placeholder="No limit"
							{...bind("budget")}
						/>
					</Field>
					<Field label="Tries">
						<input type="number" inputMode="numeric" required min={1} max={26} {...bind("tries")} />
					</Field>
					<Field label="Name" hint="optional">
						<input autocapitalize="off" autocomplete="off" placeholder="From the task" {...bind("label")} />
					</Field>
					<Field label="Sandbox">
						<select {...bind("sandbox")}>
							{option("", "The machine's setting")}
							{option("on", "On")}
						</select>
					</Field>
					{count === 1 && !machine && !sandbox && (
						<Field label="Works in">
							<select {...bind("files")}>
								{option("copy", "Its own copy")}
								{option("place", "The checkout")}
							</select>
						</Field>
					)}
				</div>
				<ActionState action={action} />
				<button type="submit" class="primary large" disabled={!isReady} aria-disabled={action.isBusy}>
					{(action.isBusy || !isReady) && <Icon name="spinner" />}
					{count > 1 ? `Start ${count} tries` : "Start"}
				</button>
			</form>
		</Screen>
	);
}
