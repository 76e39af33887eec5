import { availableParallelism } from "node:os";
import { defineConfig, type TestUserConfig } from "vitest/config";

const project = (name: string, settings: TestUserConfig) => ({
	extends: false,
	test: {
		name,
		// Scenarios spend much of their time waiting for other processes.
		maxWorkers: availableParallelism() + 2,
		isolate: false,
		testTimeout: process.env.FUZZ_SECONDS ? 0 : 180_000,
		hookTimeout: 60_000,
		...settings,
	},
});

/** Scenarios that start many Pis, or need several machines or a sandbox. `npm run test:slow` runs them, with the workspace's tests. */
const SLOW = [
	"test/{providers,radius,sandbox}/**/*.test.ts",
	"test/supervisor/{admin,land,machines,move,move-job,placement,ssh,transfer,work}.test.ts",
	"test/supervisor/{inside/*,budget/machines}.test.ts",
	"test/supervisor/{background,resume,budget/tree}.test.ts",
	"test/extension/{background/*,copies,limits}.test.ts",
	"test/cli/{gc,outcomes,submodules,try,tui-*}.test.ts",
	"test/guide.test.ts",
];

export default defineConfig({
	test: {
		globalSetup: "test/support/set-up.ts",
		reporters: ["default", "./test/support/skip-reporter.ts"],
		projects: [
			project("main", { include: ["test/**/*.test.ts"], exclude: ["test/fuzz/**", "test/workspace/**", ...SLOW] }),
			project("slow", { include: SLOW }),
			// These start git thousands of times, which is slow from a worker that other tests have made large.
			project("workspace", { include: ["test/workspace/**/*.test.ts"] }),
			project("fuzz", { include: ["test/fuzz/*.test.ts"], execArgv: ["--max-old-space-size=256"] }),
		],
	},
});
