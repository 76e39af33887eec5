// Loaded into the Pi that `usableModels` starts. Pi's RPC mode lists models without waiting for its catalogue refresh,
// and on a machine that has never run Pi only that refresh finds the models of a local server.
import { getBuiltinProviders } from "@earendil-works/pi-ai/providers/all";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { UsableModels } from "./usable-models.ts";

const REFRESH_MS = 5_000;

export default function listModels(pi: ExtensionAPI): void {
	pi.on("session_start", async (_event, { modelRegistry, model: chosen, ui }) => {
		const readCache = () => modelRegistry.refresh({ allowNetwork: false });
		// A refresh cancels those before it. Reading the cache first puts ours after the one that Pi has just begun.
		await readCache();
		const { aborted } = await modelRegistry.refresh({ signal: AbortSignal.timeout(REFRESH_MS) });
		// One that was cut short has not worked out which of the new models have a key.
		if (aborted) await readCache();

		const names = modelRegistry.getAvailable().map(({ provider, id }) => `${provider}/${id}`);
		const isDefault = (name: string) => Number(name === `${chosen?.provider}/${chosen?.id}`);
		const listing: UsableModels = {
			models: names.sort((a, b) => isDefault(b) - isDefault(a)),
			builtInProviders: getBuiltinProviders(),
		};
		ui.setStatus("pi-fleet:models", JSON.stringify(listing));
	});
}
