import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { Tmux } from "../../scripts/tmux.ts";

export { hasProgram } from "../../scripts/tmux.ts";

let opened = 0;

/** A shell in a tmux server of its own, with `pi-fleet` on its PATH. */
export async function openTerminal(
	{ home, env },
	{ shell = ["bash", "--norc"], columns = 80, rows = 24, more = {} } = {},
) {
	const tmux = new Tmux(join(home, `terminal-${++opened}`), { ...env, PS1: "ready$ ", ...more });
	tmux.open(shell, columns, rows);
	onTestFinished(() => tmux.close());
	const polled = () => expect.poll(() => tmux.screen(), { timeout: 30_000, interval: 100 });
	const terminal = Object.assign(tmux, {
		shows: (pattern) => polled().toMatch(pattern),
		hides: (pattern) => polled().not.toMatch(pattern),
		/** Types a line, and presses `key` once it has been read, so that it is not taken for a paste. */
		async enter(text, key = "Enter") {
			tmux.type(text);
			await terminal.shows(text.slice(-20).trim());
			tmux.press(key);
		},
		/** Checks that a view has left the terminal as a shell needs it. */
		async expectRestored() {
			await terminal.shows(/ready\$\s*$/);
			expect(tmux.describe("#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{wrap_flag}")).toBe("0 1 0 1");
			await terminal.enter("clear; stty -a");
			await terminal.shows(/\sicanon\s.*\secho\s.*ready\$\s*$/s);
		},
	});
	await terminal.shows(/\S/);
	return terminal;
}
