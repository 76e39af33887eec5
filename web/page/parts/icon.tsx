const RING = "M8 2.25a5.75 5.75 0 1 0 0 11.5 5.75 5.75 0 0 0 0-11.5";

const PATHS = {
	alert: `${RING}M8 5v3.4M8 10.8v.1`,
	back: "M10 3 5 8l5 5",
	check: "m3.5 8.5 3 3 6-7",
	chevron: "m6 4 4 4-4 4",
	child: "M4 2.5V7a2 2 0 0 0 2 2h6",
	clock: `${RING}M8 5v3l2 1.5`,
	close: "m4 4 8 8M12 4l-8 8",
	coin: "M8 2v12M11 5.2C10.6 4.4 9.5 4 8 4 6.3 4 5 4.7 5 6c0 2.8 6 1.2 6 4 0 1.3-1.3 2-3 2-1.5 0-2.6-.5-3-1.3",
	columns: "M2.5 3h4.500v10H2.500zM9 3h4.500v10H9z",
	copy: "M6 6h7.500v7.500H6zM3.5 10h-1V2.500H10v1",
	cross: `${RING}M6.2 6.200l3.6 3.600M9.8 6.2 6.2 9.8`,
	done: `${RING}M5.6 8.200l1.7 1.7 3.2-3.7`,
	file: "M9 2H4v12h8.500V5.500zM9 2v3.500h3.5",
	fork: "M4.5 2.500v11M11.5 2.500V5c0 3.5-7 2-7 6",
	image: "M2.5 3h11v10h-11zM2.5 11 6 7.500l3 3L10.5 9l3 3M10.5 5.900V6",
	inbox: "M2 9l1.8-5.500h8.400L14 9v4H2zM2 9h3.500l1 1.500h3l1-1.500H14",
	machine: "M2.5 3.500h11V11h-11zM5.5 13.500h5",
	moon: "M13 9.500A5.5 5.5 0 1 1 6.5 3 4.5 4.5 0 0 0 13 9.5",
	more: "M3 7.600v.8M8 7.600v.8M13 7.600v.8",
	move: "M2.5 8h11M9.5 4l4 4-4 4",
	pause: `${RING}M6.6 6v4M9.4 6v4`,
	pencil: "m3 13 .6-3 7.4-7.400L13.4 5 6 12.400z",
	play: "M5 3v10l8-5z",
	plus: "M8 3v10M3 8h10",
	question: `${RING}M6.4 6.500C6.5 4.6 9.6 4.7 9.6 6.5 9.6 7.7 8 7.6 8 8.800M8 10.900v.1`,
	refresh: "M13 8a5 5 0 1 1-1.7-3.8L13 5.8M13 2.5v3.3H9.7",
	ring: RING,
	search: "M7 2.500a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.3 10.300l3.2 3.2",
	send: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
	settings: "M2.5 5h6M11.5 5h2M10 3.250v3.500M2.5 11h2M7.5 11h6M6 9.250v3.5",
	spinner: "M8 2.250A5.75 5.75 0 1 1 2.25 8",
	stop: "M4.5 4.500h7v7h-7z",
	terminal: "m3 4.5 3.5 3.500L3 11.500M8.5 12H13",
	thought: "M6 13.500h4M6 11V10C2.5 7.5 4 2.5 8 2.500s5.5 5 2 7.500v1z",
	trash: "M3 4.500h10M6.5 4.500v-2h3v2M4.5 4.500l.5 9h6l.5-9",
};
export type IconName = keyof typeof PATHS;
export type Tone = "accent" | "good" | "warn" | "bad" | "quiet";

/** Without `label` it is decoration, and a screen reader skips it. */
export const Icon = ({ name, tone, label }: { name: IconName; tone?: Tone; label?: string }) => (
	<svg class={`icon icon-${name} ${tone ?? ""}`} viewBox="0 0 16 16" role="img" aria-label={label} aria-hidden={!label}>
		<path d={PATHS[name]} />
	</svg>
);
