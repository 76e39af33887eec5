// Adds to a confinement what Pi needs: its files, and the address and the credential of its model's provider.
import { writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import stripJsonComments from "strip-json-comments";
import * as z from "zod";
import type { Environment } from "../pi/environment.ts";
import { parseFlags, toArgs } from "../pi/flags.ts";
import type { PiProgram } from "../pi/locate.ts";
import { type ProviderAccess, providerAccess } from "../pi/provider-access.ts";
import { agentDirOf } from "../pi/trust.ts";
import { FleetError } from "../protocol/errors.ts";
import { parseJson } from "../protocol/lines.ts";
import type { Confinement } from "../protocol/sandbox.ts";
import { readText } from "../system/files.ts";
import { sandboxedRootOf } from "../system/sandbox/mark.ts";
import { alsoReading } from "./confinement.ts";
import { hostOfUrl } from "./hosts.ts";
import { loginOf, writeCredentials } from "./logins.ts";
import { filesNamedBy, piPaths } from "./pi-files.ts";

const CHOOSES_THE_MODEL = ["--model", "--models", "--provider", "--extension", "--no-extensions", "--agent-dir"];

/** The providers whose clients read more than a key from the environment, or have no address in Pi's catalogue. */
const CLOUDS: Record<string, { variables: string[]; hosts(env: Environment): (string | undefined)[] }> = {
	"amazon-bedrock": { variables: ["AWS_*"], hosts: () => ["bedrock-runtime.*.amazonaws.com"] },
	"google-vertex": { variables: ["GOOGLE_CLOUD_*"], hosts: () => ["*aiplatform.googleapis.com"] },
	azure: {
		variables: ["AZURE_OPENAI_*"],
		hosts: ({ AZURE_OPENAI_BASE_URL: url, AZURE_OPENAI_RESOURCE_NAME: name }) => [
			url ? hostOfUrl(url) : name && `${name}.openai.azure.com`,
		],
	},
};

const ModelsFile = z.object({ providers: z.record(z.string(), z.looseObject({})) }).catch({ providers: {} });

/** Keys travel in variables, so that one that came from the environment does not reach the disk. */
const keyVariable = (at: number) => `PI_FLEET_KEY_${at}`;

/** The user's models.json, cut down to these providers. */
function modelsFor({ providers }: ProviderAccess, agentDir: string): string {
	const text = readText(join(agentDir, "models.json")) ?? "";
	const all = ModelsFile.parse(parseJson(stripJsonComments(text, { trailingCommas: true }))).providers;
	const kept = providers.flatMap(({ id, key }, at) =>
		all[id] ? [[id, { ...all[id], apiKey: key && all[id].apiKey ? `$${keyVariable(at)}` : undefined }]] : [],
	);
	return JSON.stringify({ providers: Object.fromEntries(kept) });
}

function credentialsFor({ providers }: ProviderAccess, agentDir: string) {
	const entries = providers.map(({ id, key, env }, at) => [
		id,
		loginOf(agentDir, id) ?? (key && { type: "api_key", key: `$${keyVariable(at)}`, env }),
	]);
	return Object.fromEntries(entries);
}

function hostsOf({ providers }: ProviderAccess, env: Environment): string[] {
	const hosts = providers.flatMap(({ id, urls, env: own }) => [
		...urls.map(hostOfUrl),
		...(CLOUDS[id]?.hosts({ ...env, ...own }) ?? []),
	]);
	return hosts.filter((host) => host !== undefined);
}

/** Those that a client reads for itself, one that holds a bearer token instead of a key, and those that a header names. */
const variablesOf = ({ providers }: ProviderAccess, models: string): string[] => [
	...providers.flatMap(({ id }) => CLOUDS[id]?.variables ?? []),
	...providers.flatMap(({ key, source }) => (key ? [] : (source ?? []))),
	...(models.match(/(?<=\$\{?)\w+/g) ?? []),
];

export type PiToConfine = { pi: PiProgram; args: string[]; fallbackModel?: string };

/** `model` is the one to name at the start, since inside Pi sees too little to choose the same. */
export async function confinePi(base: Confinement, { pi, args: given, fallbackModel }: PiToConfine) {
	const { env } = base.runner;
	// The Pi that is asked is not confined, so it loads no file that a sandbox can write.
	const flags = parseFlags(given).filter(({ value = "" }) => !(isAbsolute(value) && sandboxedRootOf(value)));
	const args = toArgs(flags.filter(({ name }) => CHOOSES_THE_MODEL.includes(name)));
	const access = await providerAccess(pi, env, args, fallbackModel);
	const { model } = access;
	const providers = access.providers.map(({ id }) => id);
	if (!model?.startsWith(`${providers[0]}/`))
		throw new FleetError("model_unavailable", `Pi has no API key for ${model ? `the model ${model}` : "any model"}.`);

	const agentDir = flags.findLast(({ name }) => name === "--agent-dir")?.value ?? agentDirOf(env);
	const folder = dirname(base.privateFolder);
	const [authFile, modelsFile] = [join(folder, "auth.json"), join(folder, "models.json")];
	const models = modelsFor(access, agentDir);
	writeFileSync(modelsFile, models, { mode: 0o600 });
	writeCredentials(authFile, credentialsFor(access, agentDir));
	const loggedIn = providers.filter((id) => loginOf(agentDir, id));
	const keys = access.providers.flatMap(({ key }, at) => (key ? [[keyVariable(at), key]] : []));
	const confinement: Confinement = {
		...alsoReading(base, [...piPaths(pi, agentDir, env.HOME ?? homedir()), ...filesNamedBy(flags)]),
		hide: [...new Set([...base.hide, agentDir])],
		replace: { [join(agentDir, "auth.json")]: authFile, [join(agentDir, "models.json")]: modelsFile },
		hosts: [...base.hosts, ...hostsOf(access, env)],
		variables: [...base.variables, ...variablesOf(access, models)],
		set: { ...base.set, ...Object.fromEntries(keys), PI_CODING_AGENT_DIR: agentDir },
		logins:
			loggedIn.length > 0 ? { pi, args, fallbackModel, agentDir, file: authFile, providers: loggedIn } : undefined,
	};
	return { confinement, model, providers };
}
