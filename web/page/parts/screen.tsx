import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { lostSockets } from "../link/live.ts";
import { outbox } from "../link/outbox.ts";
import { needs, supervisorFailure } from "../state/fleet.ts";
import { Icon } from "./icon.tsx";
import { Sentence } from "./notices.tsx";

function linkTrouble(): string | undefined {
	const kept = outbox.value.length > 0 ? " Your messages will be sent then." : "";
	if (lostSockets.value > 0) return `Offline. Reconnecting…${kept} Check your network, and that \`pi-fleet web\` runs.`;
	const failure = supervisorFailure.value;
	return failure && `${failure.message} ${failure.remedy}`;
}

type Props = {
	title: string;
	subtitle?: ComponentChildren;
	actions?: ComponentChildren;
	tabs?: ComponentChildren;
	isHome?: boolean;
	/** The screen is as high as the window, and its parts scroll by themselves. */
	isFixed?: boolean;
	children: ComponentChildren;
};

export function Screen({ title, subtitle, actions, tabs, isHome, isFixed, children }: Props) {
	const heading = useRef<HTMLHeadingElement>(null);
	const count = needs.value.length;
	const trouble = linkTrouble();
	useEffect(() => {
		document.title = `${count > 0 ? `(${count}) ` : ""}${title} · pi-fleet`;
	}, [title, count]);
	// A screen reader learns of the new screen from this, and Tab goes on from its top.
	useEffect(() => {
		if (document.activeElement?.closest("main") == null) heading.current?.focus({ preventScroll: true });
	}, []);
	return (
		<main class={isFixed ? "fixed" : ""}>
			<header class="bar">
				<div class="bar-row">
					{!isHome && (
						<a class="button plain square narrow-only" href="#/" aria-label="Back to the inbox">
							<Icon name="back" />
						</a>
					)}
					<div class="bar-title">
						<h1 ref={heading} tabIndex={-1}>
							{title}
						</h1>
						{subtitle && <p>{subtitle}</p>}
					</div>
					{actions}
				</div>
				{tabs}
				<div role="status">
					{trouble && (
						<p class="banner">
							<Sentence text={trouble} />
						</p>
					)}
				</div>
			</header>
			{children}
		</main>
	);
}
