import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const shared = {
	// Scenarios spend much of their time waiting for other processes.
	maxWorkers: availableParallelism() + 1,
	testTimeout: process.env.FUZZ_SECONDS ? 0 : 90_000,
	hookTimeout: 60_000,
};

export default defineConfig({
	test: {
		globalSetup: "test/support/build.ts",
		projects: [
			{
				extends: false,
				test: { name: "main", include: ["test/**/*.test.ts"], exclude: ["test/fuzz/**"], ...shared },
			},
			{
				extends: false,
				test: { name: "fuzz", include: ["test/fuzz/*.test.ts"], execArgv: ["--max-old-space-size=256"], ...shared },
			},
		],
	},
});
