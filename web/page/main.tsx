import { render } from "preact";
import { App } from "./app.tsx";
import { logInFromAddress } from "./link/session.ts";
import { theme } from "./state/theme.ts";

type TrustedTypes = { createPolicy(name: string, rules: Policy): Policy };
type Policy = { createScriptURL(url: string): string };

/** Without the worker the page still runs, but not offline and with no notifications. */
function registerWorker(): void {
	const rules: Policy = { createScriptURL: () => "/service-worker.js" };
	const policy = (window as { trustedTypes?: TrustedTypes }).trustedTypes?.createPolicy("service-worker", rules);
	navigator.serviceWorker?.register((policy ?? rules).createScriptURL("")).catch(() => {});
}

theme.subscribe((name) => document.documentElement.setAttribute("data-theme", name));
logInFromAddress();
addEventListener("hashchange", logInFromAddress);
addEventListener("load", registerWorker);
render(<App />, document.getElementById("app") ?? document.body);
