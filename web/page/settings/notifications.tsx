import { Refusal } from "../link/ask.ts";
import { useAction, type Work } from "../link/use-request.ts";
import { ActionState, toast } from "../parts/notices.tsx";

const refusal = (message: string, remedy: string) => new Refusal({ code: "failed", message, remedy });

async function pushManager(): Promise<PushManager> {
	if (await navigator.serviceWorker.getRegistration()) return (await navigator.serviceWorker.ready).pushManager;
	throw refusal("This browser has not installed the page's worker.", "It needs a certificate that the browser trusts.");
}

const turnOn: Work = async (ask) => {
	if ((await Notification.requestPermission()) !== "granted")
		throw refusal("Notifications are blocked for this page.", "Allow them in the browser's settings for this site.");
	const [manager, applicationServerKey] = await Promise.all([pushManager(), ask("pushKey", {})]);
	// One that was made for another key would be refused.
	await (await manager.getSubscription())?.unsubscribe();
	const subscription = await manager.subscribe({ userVisibleOnly: true, applicationServerKey }).catch((error) => {
		throw refusal(`The browser's push service refused: ${error.message}`, "Check that the browser can reach it.");
	});
	const { endpoint = "", keys: { p256dh = "", auth = "" } = {} } = subscription.toJSON();
	await ask("subscribe", { subscription: { endpoint, keys: { p256dh, auth } } });
};

const turnOff: Work = async (ask) => {
	await ask("subscribe", {});
	await (await (await pushManager()).getSubscription())?.unsubscribe();
};

export function Notifications({ isOn, onChange }: { isOn: boolean; onChange(): void }) {
	const action = useAction();
	if (!("PushManager" in window))
		return (
			<p class="quiet">
				This browser cannot get notifications here. On an iPhone or iPad, choose Share and then Add to Home Screen, and
				turn them on in that app.
			</p>
		);
	const sendTest: Work = (ask) => ask("testPush", {}).then(() => toast("Sent. It should arrive in a moment."));
	return (
		<>
			<p class="quiet">
				{isOn ? "This device is told" : "Be told on this device"} when an agent asks, finishes, fails or reaches its
				budget. Each message is encrypted on its way through your browser's push service.
			</p>
			<div class="buttons">
				<button
					type="button"
					class={isOn ? "" : "primary"}
					aria-disabled={action.isBusy}
					onClick={() => action.run(isOn ? turnOff : turnOn).then(onChange)}
				>
					Turn {isOn ? "off" : "on"} notifications
				</button>
				{isOn && (
					<button type="button" class="plain" onClick={() => action.run(sendTest)}>
						Send a test
					</button>
				)}
			</div>
			<ActionState action={action} />
		</>
	);
}
