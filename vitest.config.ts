import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const timeouts = { testTimeout: process.env.FUZZ_SECONDS ? 0 : 90_000, hookTimeout: 60_000 };

export default defineConfig({
	test: {
		globalSetup: "test/support/build.ts",
		// Scenarios spend much of their time waiting for other processes.
		maxWorkers: availableParallelism() + 1,
		projects: [
			{
				extends: false,
				test: { name: "main", include: ["test/**/*.test.ts"], exclude: ["test/fuzz/**"], ...timeouts },
			},
			{
				extends: false,
				test: { name: "fuzz", include: ["test/fuzz/*.test.ts"], execArgv: ["--max-old-space-size=256"], ...timeouts },
			},
		],
	},
});
