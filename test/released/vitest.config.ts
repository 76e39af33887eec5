import { defineConfig } from "vitest/config";

// These need the repository's history and take minutes, so `npm test` leaves them out.
export default defineConfig({
	test: {
		include: ["test/released/*.released.ts"],
		globalSetup: "test/released/set-up.ts",
		maxWorkers: 2,
		testTimeout: 300_000,
		hookTimeout: 60_000,
	},
});
