import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
	test: {
		include: ["test/**/*.test.ts"],
		globalSetup: "test/support/build.ts",
		// Scenarios spend much of their time waiting for other processes.
		maxWorkers: availableParallelism() + 1,
		testTimeout: 90_000,
		hookTimeout: 60_000,
	},
});
