import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { onTestFinished } from "vitest";
import { PACKAGE_ROOT } from "../../pi/package-root.ts";
import { untilLinked } from "../support/machines.ts";
import { pairMeshes, startTestRadius } from "../support/radius.ts";
import { startSandbox } from "../support/sandbox.ts";

// An SDK starts the supervisor of its own build, so this import decides which product is tested.
const sdk = join(resolve(process.env.FLEET_UNDER_TEST ?? PACKAGE_ROOT), "dist/sdk.js");
const { FleetClient } = await import(pathToFileURL(sdk).href);

async function startMachine(name: string, model = undefined) {
	const sandbox = await startSandbox({ model });
	sandbox.write(join(sandbox.stateDir, "config.json"), JSON.stringify({ warmSpares: 0 }));
	const connect = () => new FleetClient({ env: sandbox.env });
	const client = connect();
	onTestFinished(async () => {
		client.close();
		if (sandbox.processes().length > 0) await connect().shutdown({ stopInstances: true });
	});
	return { ...sandbox, name, client, connect, store: join(sandbox.stateDir, "workspaces") };
}

export type Machine = Awaited<ReturnType<typeof startMachine>>;
export type Testbed = Awaited<ReturnType<typeof startTestbed>>;

/** The user's `laptop`, which has the checkout and sends every command, and a worker called `box`. */
export async function startTestbed() {
	const radius = await startTestRadius();
	const laptop = await startMachine("laptop");
	const box = await startMachine("box", laptop.model);
	const machines = [laptop, box];
	const meshes = await pairMeshes(radius.url, { box: "worker" }, { dirOf: (name) => ({ laptop, box })[name].stateDir });
	for (const { mesh } of Object.values(meshes)) mesh.close();

	/** Starts any supervisor that is not running. Each instance has its `address` as the laptop writes it. */
	async function instances() {
		const lists = machines.map(async ({ name, client }) => {
			const prefix = name === laptop.name ? "" : `${name}:`;
			return (await client.list()).instances.map((instance) => ({ ...instance, address: prefix + instance.label }));
		});
		return (await Promise.all(lists)).flat();
	}

	/** Resolves when both supervisors run and the laptop can reach the box. */
	async function ready() {
		for (const { connect } of machines) {
			// A client that has lost its supervisor waits a second before it starts another, and a new one does not.
			const client = connect();
			await client.list().finally(() => client.close());
		}
		await untilLinked(laptop, box.name);
	}

	await ready();
	return { laptop, box, machines, instances, ready };
}
