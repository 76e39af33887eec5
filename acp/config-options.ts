// The model and the thinking level, as menus in the editor.
import type { SessionConfigOption } from "@agentclientprotocol/sdk";
import * as z from "zod";
import { type FleetClient, FleetError, type PiCommand } from "../client/index.ts";

const Models = z.object({ models: z.array(z.object({ provider: z.string(), id: z.string() })) }).catch({ models: [] });
const Levels = z.object({ levels: z.array(z.string()) }).catch({ levels: [] });

const menu = (id: string, name: string, currentValue: string, values: string[]): SessionConfigOption => ({
	type: "select",
	id,
	name,
	category: id,
	currentValue,
	options: [...new Set([...values, currentValue])].map((value) => ({ value, name: value })),
});

/** An instance that someone has stopped is not started for this, so its menus hold only its present choices. */
export async function readOptions(fleet: FleetClient, address: string): Promise<SessionConfigOption[]> {
	const ask = (type: string) =>
		fleet.rpc(address, { type }).then(
			({ data }) => data,
			() => undefined,
		);
	const [models, levels] = await Promise.all([ask("get_available_models"), ask("get_available_thinking_levels")]);
	const { model = "", thinking = "off" } = await fleet.status(address);
	const names = Models.parse(models).models.map(({ provider, id }) => `${provider}/${id}`);
	return [
		menu("model", "Model", model, names),
		menu("thought_level", "Thinking", thinking, Levels.parse(levels).levels),
	];
}

async function commandFor(fleet: FleetClient, address: string, option: string, value: string): Promise<PiCommand> {
	const offered = (await readOptions(fleet, address)).find(({ id }) => id === option);
	// Pi would take an unknown level for "off".
	if (offered?.type !== "select" || !offered.options.some((one) => "value" in one && one.value === value))
		throw new FleetError("bad_request", `The session has no ${option} "${value}".`, {
			remedy: "Choose one from the menu.",
		});
	const [provider, ...id] = value.split("/");
	return option === "model"
		? { type: "set_model", provider, modelId: id.join("/") }
		: { type: "set_thinking_level", level: value };
}

export async function changeOption(fleet: FleetClient, address: string, option: string, value: string): Promise<void> {
	const { success, error = "Pi refused it." } = await fleet.rpc(
		address,
		await commandFor(fleet, address, option, value),
	);
	if (!success) throw new FleetError("model_unavailable", error);
}
