import { StateIcon } from "./parts/facts.tsx";
import { Icon, type IconName } from "./parts/icon.tsx";
import { allRows, needs } from "./state/fleet.ts";
import { pathTo, route } from "./state/route.ts";

const RECENT_SHOWN = 14;

/** Only a wide screen shows it. */
export function Sidebar() {
	const [screen = "", address] = route.value;
	const recent = allRows.value
		.filter(({ state }) => state !== "moved")
		.sort((a, b) => (a.createdAt < b.createdAt ? 1 : -1))
		.slice(0, RECENT_SHOWN);
	const link = (to: string, icon: IconName, text: string, count = 0) => (
		<a href={pathTo(to)} aria-current={screen === to ? "page" : undefined}>
			<Icon name={icon} />
			<span class="label">{text}</span>
			{count > 0 && <span class="meta">{count}</span>}
		</a>
	);
	return (
		<nav class="sidebar" aria-label="Fleet">
			<p class="brand">
				<img src="/icon.svg" alt="" width={20} height={20} />
				pi-fleet
			</p>
			{link("", "inbox", "Inbox", needs.value.length)}
			{link("new", "plus", "New task")}
			{link("settings", "settings", "Settings")}
			{recent.length > 0 && <p class="sidebar-head">Newest</p>}
			{recent.map((row) => (
				<a
					key={row.address}
					href={pathTo("i", row.address)}
					aria-current={address === row.address ? "page" : undefined}
				>
					<StateIcon state={row.state} />
					<span class="label">{row.label}</span>
					{row.id !== row.address && <span class="meta">{row.machine}</span>}
				</a>
			))}
		</nav>
	);
}
