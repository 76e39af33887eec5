import { lazy, Suspense } from "preact/compat";
import { useEffect, useErrorBoundary, useLayoutEffect } from "preact/hooks";
import { Home } from "./home/home.tsx";
import { resumeSending } from "./link/outbox.ts";
import { isLoggingIn, token } from "./link/session.ts";
import { Login } from "./login.tsx";
import { Empty, Loading, Problem, Toasts } from "./parts/notices.tsx";
import { Screen } from "./parts/screen.tsx";
import { Sidebar } from "./sidebar.tsx";
import { followFleet } from "./state/fleet.ts";
import { go, route } from "./state/route.ts";

const InstanceScreen = lazy(async () => (await import("./instance/instance.tsx")).InstanceScreen);
const Compare = lazy(async () => (await import("./review/compare.tsx")).Compare);
const NewTask = lazy(async () => (await import("./new-task.tsx")).NewTask);
const Settings = lazy(async () => (await import("./settings/settings.tsx")).Settings);

function screenFor([screen = "", name, tab]: string[]) {
	if (screen === "") return <Home />;
	if (screen === "new") return <NewTask />;
	if (screen === "settings") return <Settings />;
	if (screen === "i" && name) return <InstanceScreen address={name} isReview={tab === "review"} />;
	if (screen === "try" && name) return <Compare name={name} />;
	return (
		<Screen title="Not found">
			<Empty icon="search" title="There is no such page">
				<a href="#/">Go to the inbox</a>
			</Empty>
		</Screen>
	);
}

function CurrentScreen({ parts }: { parts: string[] }) {
	const [error] = useErrorBoundary();
	const remedy = "The server may be out of reach, or have been upgraded. Your drafts are kept.";
	if (error)
		return (
			<Screen title="This screen did not load">
				<div class="column">
					<Problem failure={{ code: "internal", message: String(error), remedy }} retry={() => location.reload()} />
				</div>
			</Screen>
		);
	const fallback = (
		<main>
			<Loading>Loading…</Loading>
		</main>
	);
	return <Suspense fallback={fallback}>{screenFor(parts)}</Suspense>;
}

function onShortcut(event: KeyboardEvent): void {
	const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
	if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !["n", "i", "/"].includes(event.key)) return;
	event.preventDefault();
	go(event.key === "n" ? "new" : "");
	if (event.key === "/") setTimeout(() => document.getElementById("search")?.focus(), 50);
}

function Fleet() {
	useLayoutEffect(followFleet, []);
	useEffect(() => {
		void resumeSending();
		addEventListener("keydown", onShortcut);
		return () => removeEventListener("keydown", onShortcut);
	}, []);
	const screen = route.value.slice(0, 2).join("/");
	useLayoutEffect(() => void scrollTo(0, 0), [screen]);
	return (
		<div class="layout">
			<Sidebar />
			<CurrentScreen key={screen} parts={route.value} />
			<Toasts />
		</div>
	);
}

export const App = () => (token.value && !isLoggingIn.value ? <Fleet /> : <Login />);
