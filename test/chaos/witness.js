// A user's extension in every Pi of a fault run. As a Pi opens a session, it writes down which other Pis are alive,
// so that no overlap is too short to be seen. It also asks before a command that is marked as guarded.
import { appendFileSync, readFileSync } from "node:fs";

function read(file) {
	try {
		return readFileSync(file, "utf8");
	} catch {
		return "";
	}
}

/** A living process's pid and start time. */
function nameOf(pid) {
	const fields = read(`/proc/${pid}/stat`).split(") ").at(-1).split(" ");
	return fields[19] && fields[0] !== "Z" ? `${pid}_${fields[19]}` : undefined;
}

export default function witness(pi) {
	pi.on("session_start", (_event, { sessionManager }) => {
		const sessionFile = sessionManager.getSessionFile();
		// The supervisor starts such a Pi to list the models.
		if (!sessionFile) return;
		// A sandbox shows no other process, and its pids mean nothing outside.
		if (process.env.PI_FLEET_SANDBOXED) return;
		const { WITNESS_LOG, PI_FLEET_DIR, PI_FLEET_INSTANCE: instance } = process.env;
		const label = read(`${PI_FLEET_DIR}/instances/${instance}/record.json`).match(/"label": "(.*)"/)?.[1];
		const self = { pi: nameOf(process.pid), pid: process.pid, agentPid: process.ppid, instance, label };
		const write = (fields) => appendFileSync(WITNESS_LOG, `${JSON.stringify({ ...self, ...fields })}\n`);
		// Signing in comes first, so that of two Pis that start together at least one sees the other.
		write({ sessionFile, beside: [] });
		const others = new Set(read(WITNESS_LOG).match(/(?<="pi":")\d+_\d+/g));
		others.delete(self.pi);
		write({ sessionFile, beside: [...others].filter((name) => nameOf(Number.parseInt(name, 10)) === name) });
	});

	pi.on("tool_call", async ({ input }, { ui }) => {
		const token = input.command?.match(/# guarded (\S+)/)?.[1];
		return !token || (await ui.confirm(token, "Run it?")) ? undefined : { block: true, reason: "declined" };
	});
}
