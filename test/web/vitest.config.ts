import { defineConfig } from "vitest/config";

// These drive Chromium, so `npm test` leaves them out.
export default defineConfig({
	test: {
		globalSetup: "test/support/set-up.ts",
		include: ["test/web/*.browser.ts"],
		maxWorkers: 2,
		testTimeout: 480_000,
		hookTimeout: 60_000,
		expect: { poll: { timeout: 45_000 } },
	},
});
