import { execFile } from "node:child_process";
import { FLEET_BIN } from "../../demo/scratch-home.ts";

/** Runs in bash the first command that `text` offers and that starts with the pattern `start`, as a person would. */
export function paste({ env, project }, text, start) {
	const [command] = text.match(new RegExp(`pi-fleet ${start}[^\`\n]*`));
	const script = `pi-fleet() { "$NODE" "$BIN" "$@"; }; ${command}`;
	const options = { cwd: project, env: { ...env, NODE: process.execPath, BIN: FLEET_BIN } };
	return new Promise((resolve) =>
		execFile("bash", ["-c", script], options, (error, stdout, stderr) =>
			resolve({ code: error?.code ?? 0, stdout, stderr }),
		),
	);
}
