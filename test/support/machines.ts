import { expect } from "vitest";
import { startFleet } from "./fleet.ts";
import { pairMeshes, startTestRadius } from "./radius.ts";

/**
 * Real supervisors with separate homes, paired through a real radius: the operator `laptop`, and one more for each
 * entry of `roles`. They share one scripted model. `radiusUrls` replaces the radius that is otherwise started.
 */
export async function startMachines(roles = { box: "worker" }, { radiusUrls = undefined, ...options } = {}) {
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
