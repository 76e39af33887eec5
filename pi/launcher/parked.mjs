// A Pi in waiting: node parked.mjs PI_SCRIPT [API]. It loads Pi's code, reads one launch from descriptor 3,
// and becomes that Pi. Plain JavaScript, because Node does not strip types under node_modules.
import { readdirSync } from "node:fs";
import { enableCompileCache } from "node:module";
import { Socket } from "node:net";
import { dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const [script, api] = process.argv.slice(2);
const load = (...path) => import(pathToFileURL(join(...path)).href);

const ONLY_OUR_PACKAGE = {
	additionalExtensionPaths: [join(import.meta.dirname, "../..")],
	noExtensions: true,
	noSkills: true,
	noPromptTemplates: true,
	noThemes: true,
	noContextFiles: true,
};

async function preload() {
	const pi = await load(dirname(script), "index.js");
	// Pi loads the client for the model's API on first use.
	const chunks = join(dirname(script), "chunks");
	for (const file of readdirSync(chunks)) if (file.replace(/-\w+\.js$/, "") === api) await load(chunks, file);
	for (const step of warmUpSteps(pi)) {
		await setImmediate();
		// A launch that is already waiting would only be held up.
		if (pieces.length > 0) return;
		await step();
	}
}

/** V8 compiles a function when it is first called, so these run the slowest parts of Pi's start, for no result. */
function warmUpSteps({ createAgentSession, DefaultResourceLoader, ModelRuntime, SessionManager, SettingsManager }) {
	// As the project and as the agent directory, this folder has nothing to find. Nothing is stored on disk.
	const here = import.meta.dirname;
	const place = { cwd: here, agentDir: here, settingsManager: SettingsManager.inMemory() };
	const resourceLoader = new DefaultResourceLoader({ ...place, ...ONLY_OUR_PACKAGE });
	const noLogins = { read: async () => undefined, list: async () => [] };
	let modelRuntime;
	return [
		() => resourceLoader.reload(),
		async () => {
			modelRuntime = await ModelRuntime.create({ credentials: noLogins, modelsPath: null });
		},
		async () => {
			const sessionManager = SessionManager.inMemory(here);
			const { session } = await createAgentSession({ ...place, resourceLoader, modelRuntime, sessionManager });
			session.dispose();
		},
		// Pi refreshes its models several times as it starts, and V8 has faster code for that after a few runs.
		...Array(3).fill(() => modelRuntime.refresh({ allowNetwork: false })),
	];
}

const channel = new Socket({ fd: 3 });
const pieces = [];
channel.on("data", (piece) => pieces.push(piece));
channel.on("error", () => {});
const closed = new Promise((resolve) => channel.on("close", resolve));
// The owner let go, or died.
closed.then(() => pieces.length === 0 && process.exit(0));

enableCompileCache();
// Whatever did not load now is loaded by Pi itself, which also reports a real fault better.
await preload().catch(() => {});
if (channel.writable) channel.write("ready");
await closed;

const { args, cwd, env } = JSON.parse(Buffer.concat(pieces).toString());
process.chdir(cwd);
for (const name of Object.keys(process.env)) delete process.env[name];
Object.assign(process.env, env);
process.argv = [process.execPath, script, ...args];
// Pi's own entry, since calling its main() would skip the title and the variables that the entry sets.
await load(script);
