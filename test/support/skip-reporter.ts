// Ends a run by naming the tests that were skipped, and the programs whose absence skips them.
import { relative } from "node:path";
import { findServer } from "./radius-processes.ts";

/** Each program that some test needs, with its Debian package. */
const PACKAGES = {
	"nats-server": "nats-server",
	nginx: "nginx-light",
	tmux: "tmux",
	zsh: "zsh",
	fish: "fish",
	python3: "python3",
	"systemd-analyze": "systemd",
	bwrap: "bubblewrap",
};

export default class SkipReporter {
	#isFiltered = false;

	onInit({ config }) {
		this.#isFiltered = Boolean(config.testNamePattern);
	}

	onTestRunEnd(modules) {
		const skipped = modules.flatMap((module) =>
			module.errors().length > 0 || module.state() === "failed" ? [] : [...module.children.allTests("skipped")],
		);
		if (this.#isFiltered || skipped.length === 0) return;
		const names = skipped.map(({ module, fullName }) => `  ${relative(".", module.moduleId)}: ${fullName}`);
		const missing = Object.entries(PACKAGES).flatMap(([program, name]) => (findServer(program) ? [] : name));
		const isLinux = process.platform === "linux";
		console.error(["Skipped:", ...names].join("\n"));
		if (missing.length > 0) console.error(`To run them on Debian or Ubuntu: sudo apt-get install ${missing.join(" ")}`);
		// Elsewhere the tests that need Linux are always skipped.
		if (process.env.CI !== "true" || !isLinux) return;
		console.error("In CI, a skipped test is a failure.");
		process.exitCode = 1;
	}
}
