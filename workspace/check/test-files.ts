// Which changed files could make a check pass without the work being done.
import { posix } from "node:path";

const TEST_FILE = [
	/(?:^|\/)(?:tests?|specs?|__tests__|__snapshots__|testdata|e2e)\//i,
	/(?:^|[/._-])(?:test|spec)s?\.[^/]+$/i,
	/(?:^|\/)test[_-][^/]+$/i,
	/[a-z]Tests?\.(?:java|kt|scala|cs|swift|php)$/,
	/(?:^|\/)(?:conftest\.py|pytest\.ini|tox\.ini|\.rspec|\.mocharc\.\w+|(?:vitest|jest|playwright)\.config\.\w+)$/,
];
/** Running the tests writes these. */
const BY_PRODUCT = /(?:^|\/)(?:__pycache__|\.pytest_cache)\//;

const INTERPRETER = /^(?:env|exec|source|\.|(?:ba|z|da)?sh|node|tsx|deno|python[\d.]*|ruby|perl|php)$/;
/** The files in which a task runner finds its commands. */
const RUNNER_FILES: [RegExp, string[]][] = [
	[/^(?:npm|pnpm|yarn|bun)$/, ["package.json"]],
	[/^g?make$/, ["Makefile", "makefile", "GNUmakefile"]],
	[/^just$/, ["justfile", "Justfile"]],
];

/** The files that `command` runs, as far as its words show. Other files that it names may be the very ones to change. */
function scriptsOf(command: string): string[] {
	return command.split(/[;&|()\n]+/).flatMap((simple) => {
		const words = (simple.match(/"[^"]*"|'[^']*'|\S+/g) ?? []).map((word) => word.replace(/^["']|["']$/g, ""));
		const program = words.find((word) => !/^-|^\w+=/.test(word) && !INTERPRETER.test(posix.basename(word))) ?? "";
		return RUNNER_FILES.find(([runner]) => runner.test(program))?.[1] ?? [program];
	});
}

export const isTestFile = (path: string): boolean =>
	TEST_FILE.some((pattern) => pattern.test(path)) && !BY_PRODUCT.test(path);

/** `paths` start at the checkout's root, and `command` runs in `directory` below it. */
export function testsAmong(paths: string[], command: string, directory: string): string[] {
	const scripts = scriptsOf(command).map((script) => posix.join(directory, script));
	return paths.filter((path) => isTestFile(path) || scripts.includes(path));
}
