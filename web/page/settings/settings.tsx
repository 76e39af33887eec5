import { clear } from "idb-keyval";
import { useState } from "preact/hooks";
import type { Result } from "../link/ask.ts";
import { useAction, useQuery } from "../link/use-request.ts";
import { Age } from "../parts/facts.tsx";
import { Dialog, Field } from "../parts/form.tsx";
import { ActionState, Loading, Problem } from "../parts/notices.tsx";
import { Screen } from "../parts/screen.tsx";
import { theme } from "../state/theme.ts";
import { Notifications } from "./notifications.tsx";

function Devices({ devices, reload }: { devices: Result<"devices">; reload(): void }) {
	const action = useAction();
	const [link, setLink] = useState<Result<"newLink">>();
	const revoke = (id: string, isThis: boolean) =>
		action.run(async (ask) => {
			await ask("revoke", { id });
			if (!isThis) return reload();
			await clear();
			localStorage.clear();
			location.replace("/");
		});
	function closeLink(): void {
		setLink(undefined);
		reload();
	}
	return (
		<>
			{devices.map(({ id, name, lastSeenAt, isThis }) => (
				<div class="dock-row" key={id}>
					<p>
						{name}
						<span class="facts">
							{isThis ? (
								"This device"
							) : (
								<span>
									Last seen: <Age at={lastSeenAt} />
								</span>
							)}
							<span class="mono">{id}</span>
						</span>
					</p>
					<button type="button" aria-label={isThis ? undefined : `Revoke ${name}`} onClick={() => revoke(id, isThis)}>
						{isThis ? "Log out" : "Revoke"}
					</button>
				</div>
			))}
			<div class="buttons">
				<button type="button" onClick={() => action.run(async (ask) => setLink(await ask("newLink", {})))}>
					Add a device
				</button>
			</div>
			<ActionState action={action} />
			{link && (
				<Dialog title="Add a device" onClose={closeLink}>
					<p class="quiet">Scan the code, or copy the link. It logs in one device, once, within 10 minutes.</p>
					<img class="qr" src={link.qr} alt="The link as a QR code" />
					<Field label="Link">
						<input class="mono" readOnly value={link.url} onFocus={({ currentTarget }) => currentTarget.select()} />
					</Field>
				</Dialog>
			)}
		</>
	);
}

export function Settings() {
	const { data, failure, reload } = useQuery("devices", {});
	return (
		<Screen title="Settings">
			<div class="column narrower">
				{!data && !failure && <Loading>Loading your settings…</Loading>}
				<Problem failure={failure} retry={reload} />
				{data && (
					<>
						<section class="card stack">
							<h2>Notifications</h2>
							<Notifications isOn={data.some(({ isThis, push }) => isThis && push)} onChange={reload} />
						</section>
						<section class="card stack">
							<h2>Devices</h2>
							<Devices devices={data} reload={reload} />
						</section>
					</>
				)}
				<section class="card stack">
					<h2>This browser</h2>
					<Field label="Theme">
						<select
							value={theme.value}
							onInput={({ currentTarget }) => {
								theme.value = currentTarget.value as typeof theme.value;
							}}
						>
							<option value="system">As the system</option>
							<option value="light">Light</option>
							<option value="dark">Dark</option>
						</select>
					</Field>
					<p class="quiet">To install it as an app, choose Install or Add to Home Screen in the browser's menu.</p>
					<p class="quiet wide-only">
						Keys: <code>i</code> inbox, <code>n</code> new task, <code>/</code> search.
					</p>
				</section>
			</div>
		</Screen>
	);
}
