// Loaded into the Pi that `providerAccess` starts. Only Pi knows how a provider's key and address are found.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { ProviderAccess } from "./provider-access.ts";

export default function reportAccess(pi: ExtensionAPI): void {
	pi.on("session_start", async (_event, { modelRegistry, model, ui }) => {
		const available = modelRegistry.getAvailable();
		const name = process.env.PI_FLEET_FALLBACK_MODEL ?? "";
		const [fallback] = [`${model?.provider}/${name}`, name].flatMap((wanted) =>
			available.filter(({ provider, id }) =>
				[`${provider}/${id}`, id].some((known) => wanted === known || wanted.replace(/:\w+$/, "") === known),
			),
		);
		const access: ProviderAccess = { model: model && `${model.provider}/${model.id}`, providers: [] };
		for (const id of new Set([model, fallback].flatMap((one) => one?.provider ?? []))) {
			const found = await modelRegistry.getProviderAuth(id);
			if (!found) continue;
			const urls = [
				found.auth,
				model?.provider === id ? model : {},
				...available.filter(({ provider }) => provider === id),
			];
			access.providers.push({
				...{ id, key: found.auth.apiKey, env: found.env ?? {}, source: found.source },
				urls: [...new Set(urls.flatMap(({ baseUrl }: { baseUrl?: string }) => baseUrl || []))],
			});
		}
		ui.setStatus("pi-fleet:access", JSON.stringify(access));
	});
}
