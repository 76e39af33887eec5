import { startFleet } from "./fleet.ts";
import { API_KEY, startTestRadius } from "./radius.ts";

/**
 * Real supervisors with separate homes, paired through a real radius: the operator `laptop`, and one more for each
 * entry of `roles`. They share one scripted model. `radiusUrls` replaces the radius that is otherwise started.
 */
export async function startMachines(roles = { box: "worker" }, { radiusUrls = undefined, ...options } = {}) {
	const radius = radiusUrls ? undefined : await startTestRadius();
	const laptop = await startFleet(options);
	const urls = (radiusUrls ?? [radius.url]).join(",");
	succeeded(
		await laptop.start(["init", "--radius", urls, "--name", "laptop"], { env: { PI_RADIUS_API_KEY: API_KEY } }).done,
	);
	const machines = { laptop, radius, model: laptop.model };
	for (const [name, role] of Object.entries(roles)) {
		machines[name] = await startFleet({ model: laptop.model });
		const { stdout: token } = succeeded(await laptop.cli("invite", ...(role === "operator" ? ["--operator"] : [])));
		machines[name].joined = succeeded(await machines[name].start(["join", "--name", name], { input: token }).done);
	}
	return machines;
}

function succeeded(result) {
	if (result.code !== 0) throw new Error(result.stderr);
	return result;
}
