import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Condition } from "../../protocol/condition.ts";
import { listenOnLoopback } from "./radius-proxies.ts";

/** A webhook, with the `notifyCommand` that posts to it. */
export async function startWebhook() {
	const heard = [];
	const changed = new Condition();
	const webhook = createServer(async (request, response) => {
		heard.push(await json(request));
		response.end();
		changed.notify();
	});
	const { url } = await listenOnLoopback(webhook);
	return {
		heard,
		hears: (count) => changed.until(() => heard.length >= count),
		notifyCommand: `node -e 'fetch("${url}", { method: "POST", body: fs.readFileSync(0) })'`,
	};
}
