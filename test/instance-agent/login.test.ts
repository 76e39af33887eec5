import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { STOP_GRACE_MS } from "../../system/process-tree.ts";
import { kill, startFleet } from "../support/fleet.ts";

/** A provider whose renewal outlasts every grace period of a stop. */
const slowProvider = (provider) => `export default (pi) => pi.registerProvider("slow", {
	baseUrl: "${provider.baseUrl}", api: "${provider.api}",
	models: [{ ...${JSON.stringify(provider.models[1])}, name: "Small", input: ["text"], contextWindow: 100000, maxTokens: 1000 }],
	oauth: {
		name: "Slow", login: async () => ({}), getApiKey: ({ access }) => access,
		async refreshToken() {
			(await import("node:fs")).writeSync(1, '{"type":"renewing"}\\n');
			await new Promise((resolve) => setTimeout(resolve, ${STOP_GRACE_MS + 4000}));
			return { access: "new", refresh: "rotated", expires: Date.now() + 3600000 };
		},
	},
});`;

const STOPS = {
	"the instance is stopped": (fleet) => fleet.client.stop("api"),
	"its agent gets SIGTERM": async (fleet) => {
		await kill((await fleet.client.status("api")).agentPid, "SIGTERM");
		await fleet.until("api", ({ status }) => status !== "online");
	},
};

test.each(Object.keys(STOPS))("a log-in that Pi is renewing survives when %s", async (how) => {
	const fleet = await startFleet();
	const login = (expires) => JSON.stringify({ slow: { type: "oauth", access: "old", refresh: "first", expires } });
	const file = fleet.write(".pi/agent/auth.json", login(Date.now() + 3_600_000));
	await fleet.spawn("api", {
		model: "slow/small",
		args: ["-e", fleet.write("slow.js", slowProvider(fleet.model.provider))],
	});
	fleet.write(file, login(1));
	const events = await fleet.client.events("api");
	await fleet.client.submit("api", "hello");
	for await (const { event } of events) if (event.type === "renewing") break;

	await STOPS[how](fleet);
	expect(JSON.parse(readFileSync(file, "utf8")).slow.refresh).toBe("rotated");
});
