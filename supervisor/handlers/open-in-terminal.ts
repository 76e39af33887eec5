import { existsSync } from "node:fs";
import type { SupervisorApi } from "../../protocol/api/supervisor-api.ts";
import { FleetError } from "../../protocol/errors.ts";
import { REASON } from "../../protocol/instance.ts";
import type { Handlers } from "../../protocol/peer/methods.ts";
import { requireDirectory } from "../instance/plan-launch.ts";
import { stopAtTurnEnd } from "../instance/reach.ts";
import type { Machines } from "../machines/machines.ts";
import type { Context } from "./context.ts";

/** For `pi-fleet open`. The Pi in the terminal holds the session's claim, which is what keeps us from writing it. */
export function openInTerminalHandlers(
	{ fleet, client }: Context,
	machines: Machines,
): Pick<Handlers<SupervisorApi>, "lend" | "takeBack"> {
	function local(address: string) {
		const { remote, instance } = machines.locate(address);
		if (!remote) return fleet.registry.find(instance);
		throw new FleetError("bad_request", `The instance is on ${remote.name}, and Pi opens only local sessions.`, {
			remedy: "Use `pi-fleet attach`, or bring it here with `pi-fleet move`.",
		});
	}

	return {
		async lend({ instance: address }, signal) {
			const instance = local(address);
			instance.requireHere();
			if (instance.record.sandbox)
				throw new FleetError("sandboxed", `${instance.name} is sandboxed, and a Pi in your terminal would not be.`, {
					remedy: "Use `pi-fleet attach`.",
				});
			requireDirectory(instance.conversation.cwd);
			await stopAtTurnEnd(instance, REASON.inTerminal, { signal });
			return { instance: fleet.describe(instance), args: instance.record.args };
		},

		async takeBack({ instance: address, left }) {
			const instance = local(address);
			if (left && instance.atRest) instance.update({ ...left, sessionSaved: existsSync(left.sessionFile) });
			await instance.start(client.env);
			return fleet.describe(instance);
		},
	};
}
