import { defineConfig } from "vitest/config";

// These few tests kill things at many points and take minutes, so `npm test` leaves them out.
export default defineConfig({
	test: { include: ["test/**/*.faults.ts"], maxWorkers: 2, testTimeout: 240_000, hookTimeout: 60_000 },
});
