// Brings another machine to the client's build. Its instances keep running, and its next supervisor adopts them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { MAX_ARCHIVE_BYTES, UNPACK_PACKAGE } from "../../pi/package-archive.ts";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import type { SupervisorApi } from "../../protocol/api/supervisor-api.ts";
import { withTimeout } from "../../protocol/condition.ts";
import { FleetError } from "../../protocol/errors.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { oneLine } from "../../protocol/text.ts";
import { upTo } from "../../workspace/limit.ts";
import type { HandlersOf } from "../handlers/context.ts";
import { RUNNING_BUILD } from "../running-build.ts";
import type { Machines } from "./machines.ts";

const RESTART_MS = 60_000;

async function replacePackage(archive: Buffer): Promise<void> {
	const env = { ...process.env, target: PACKAGE_ROOT, PATH: `${dirname(process.execPath)}:${process.env.PATH}` };
	const child = spawn("/bin/sh", ["-c", UNPACK_PACKAGE], { cwd: "/", env, stdio: ["pipe", "ignore", "pipe"] });
	child.stdin.on("error", () => {}).end(archive);
	const [said, [code]] = await Promise.all([text(child.stderr), once(child, "exit")]);
	if (code !== 0)
		throw new FleetError("upgrade_failed", `${PACKAGE_ROOT} could not be replaced: ${oneLine(said, 400)}`);
}

let installing = false;

export function upgradeSteps(restart: () => void): HandlersOf<"runningBuild" | "installBuild"> {
	return {
		runningBuild: () => RUNNING_BUILD,

		async installBuild(_, _signal, chunks) {
			if (existsSync(join(PACKAGE_ROOT, ".git"))) {
				const remedy = "Update and build that checkout, and run `pi-fleet shutdown` there.";
				throw new FleetError("upgrade_failed", `It runs from the git checkout ${PACKAGE_ROOT}, which is left alone.`, {
					remedy,
				});
			}
			const archive = await buffer(upTo(MAX_ARCHIVE_BYTES, chunks));
			if (installing) throw new FleetError("overloaded", "Another upgrade of it is under way.");
			installing = true;
			await replacePackage(archive).finally(() => {
				installing = false;
			});
			// The reply goes out first.
			setImmediate(restart);
			return {};
		},
	};
}

export function upgradeHandlers(machines: Machines): Pick<Handlers<SupervisorApi>, "upgrade"> {
	return {
		async upgrade({ machine, version, build }, signal, chunks) {
			const remote = machines.named(machine);
			if (!remote) {
				const remedy = "Install the new version here and run `pi-fleet shutdown`.";
				throw new FleetError("bad_request", `${oneLine(machine)} is this machine.`, { remedy });
			}
			const link = await remote.link(signal);
			const before = await link.call("runningBuild", {}, signal);
			if (before.build === build) return { before };
			// An older release may be unable to read what the newer one has stored.
			if (before.version.localeCompare(version, "en", { numeric: true }) > 0) {
				const message = `${remote.name} has pi-fleet ${oneLine(before.version)}, which is newer than this ${version}.`;
				throw new FleetError("upgrade_failed", message, { remedy: "Upgrade this machine instead." });
			}
			await link.upload("installBuild", {}, chunks, signal).catch((error) => {
				// The restart can overtake the reply.
				if (!link.closed.aborted) throw error;
			});
			await remote.changed.until(() => link.closed.aborted, withTimeout(signal, RESTART_MS));
			const after = await (await remote.link(signal, RESTART_MS)).call("runningBuild", {}, signal);
			if (after.build === build) return { before };
			throw new FleetError("upgrade_failed", `${remote.name} still runs the build ${oneLine(after.build)}.`);
		},
	};
}
