import { expect, onTestFinished } from "vitest";
import { Connection } from "../../client/connection.ts";
import { startLink } from "../chaos/link.ts";
import { startFleet } from "./fleet.ts";
import { pairMeshes, startTestRadius } from "./radius.ts";
import { giveSsh, installLikeNvm, startSshd } from "./sshd.ts";

/** `npm run test:ssh` sets this, and runs the scenarios of an operator with workers over SSH instead of radius. */
export const OVER_SSH = process.env.FLEET_TRANSPORT === "ssh";

/** A machine that `ssh NAME` reaches from `from`, through a `link` that can be cut. It is in no fleet yet. */
export async function startSshHost(from, name, { bare = false, variables = {}, ...options } = {}) {
	const host = await startFleet({ model: from.model, ...options });
	const bin = installLikeNvm(host, { bare });
	const sshd = await startSshd({ ...host, env: { ...host.env, ...variables } });
	const link = await startLink(() => sshd.port);
	// This comes before the machine's own clean-up, or its supervisor would be started again.
	onTestFinished(() => {
		link.close();
		sshd.close();
	});
	from.ssh ??= giveSsh(from);
	from.ssh.allow(name, sshd, link.port);
	return { ...host, sshd, link, bin };
}

async function startOverSsh(names, options) {
	const laptop = await startFleet(options);
	const machines = { laptop };
	for (const name of names) machines[name] = await startSshHost(laptop, name, { defaults: options.defaults });
	const connection = new Connection({ env: laptop.env });
	for (const name of names) await connection.call("addMachine", { name, destination: name, self: "laptop" });
	connection.close();
	return { ...machines, model: laptop.model };
}

/**
 * Real supervisors with separate homes, paired through a real radius: the operator `laptop`, and one more for each
 * entry of `roles`. They share one scripted model. `radiusUrls` replaces the radius that is otherwise started.
 */
export async function startMachines(
	roles = { box: "worker" },
	{ radiusUrls = undefined, ssh = OVER_SSH, ...options } = {},
) {
	const onlyWorkers = Object.values(roles).every((role) => role === "worker");
	if (ssh && onlyWorkers && !radiusUrls) return startOverSsh(Object.keys(roles), options);
	const radius = radiusUrls ? undefined : await startTestRadius();
	const laptop = await startFleet(options);
	const machines = { laptop };
	for (const name of Object.keys(roles))
		machines[name] = await startFleet({ model: laptop.model, defaults: options.defaults });

	// Pairing in this process is much quicker than three commands, and leaves the same files.
	const meshes = await pairMeshes(radiusUrls ?? radius.url, roles, { dirOf: (name) => machines[name].stateDir });
	for (const { mesh } of Object.values(meshes)) mesh.close();
	await Promise.all(Object.values(machines).map(({ client }) => client.list()));
	for (const name of Object.keys(roles)) await untilLinked(laptop, name);
	return { ...machines, radius, model: laptop.model };
}

/** Only the other machine can say that it has no such instance. */
export const untilLinked = ({ client }, name) =>
	expect
		.poll(() => client.status(`${name}:none`).catch(({ code }) => code), { timeout: 30_000 })
		.toBe("unknown_instance");
