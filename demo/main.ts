// npm start [-- --model M | --web]: the real product, narrated, in throw-away directories.
import { parseArgs } from "node:util";
import { definedVariables } from "../pi/environment.ts";
import { messageOf } from "../protocol/errors.ts";
import { makeScratchHome } from "./scratch-home.ts";
import { ScratchMachine } from "./scratch-machine.ts";
import { demoScript } from "./script.ts";
import { ScriptedModel } from "./scripted-model.ts";
import { tour } from "./tour.ts";
import { webScript } from "./web/script.ts";
import { showOnTheWeb } from "./web/show.ts";

const FOR_REAL = `
That was all in throw-away directories, which are now gone. To use it for real, you need Node 22.19 or newer
on the PATH (this ran on ${process.execPath}):

  npm install -g @earendil-works/pi-coding-agent   # Pi itself; set an API key, or /login in it
  npm install -g "$(npm pack --silent)"            # the pi-fleet command, from this checkout
  pi install .                                     # subagents, /handoff and /fleet in your own Pi

  cd your-project
  pi-fleet spawn --label api
  pi-fleet prompt api "Make the tests pass"`;

const cleanUps: (() => unknown)[] = [];

let cleaning: Promise<void> | undefined;

/** Ctrl+C ends the web server too, so two callers may ask at once. Both wait for the one clean-up. */
function cleanUp(): Promise<void> {
	cleaning ??= (async () => {
		for (const step of cleanUps.splice(0)) await step();
	})();
	return cleaning;
}

async function main(): Promise<void> {
	const { model: own, web } = parseArgs({ options: { model: { type: "string" }, web: { type: "boolean" } } }).values;
	if (own && web)
		throw new Error("--web shows a scripted fleet, so it takes no --model. `pi-fleet web` shows your own.");
	const scripted = await ScriptedModel.start(web ? webScript() : demoScript);
	const defer = (step: () => unknown) => void cleanUps.unshift(step);
	defer(() => scripted.close());

	function makeMachine(): ScratchMachine {
		const scratch = makeScratchHome(scripted);
		// A real model needs the person's own keys and logins. The fleet's state is still thrown away.
		const { PI_RADIUS_API_KEY: _, ...theirs } = definedVariables(process.env);
		const machine = new ScratchMachine(
			own ? { ...scratch, env: { ...theirs, PI_FLEET_DIR: scratch.stateDir } } : scratch,
		);
		defer(() => machine.destroy());
		return machine;
	}

	console.log(
		own
			? `pi-fleet, with real Pi on ${own}. This makes about twenty small requests at your provider's prices.`
			: "pi-fleet, with real Pi. The model is scripted and needs no API key; `npm start -- --model M` uses your own.",
	);
	await (web ? showOnTheWeb : tour)({
		laptop: makeMachine(),
		box: makeMachine(),
		modelFlags: own ? ["--model", own] : [],
		defer,
	});
}

for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => cleanUp().then(() => process.exit(130)));
try {
	await main().finally(cleanUp);
	console.log(FOR_REAL);
} catch (error) {
	console.error(error instanceof Error && "stderr" in error ? String(error.stderr).trim() : messageOf(error));
	process.exitCode = 1;
}
