import { FleetError } from "../protocol/errors.ts";

/** Pi exits with code 1 whatever stopped it from starting, so only its words tell a model's fault from another. */
const ABOUT_THE_MODEL = /Model ".*" not found|Unknown provider|No models available|No API key/i;

/** Gives a code to what a Pi wrote on its stderr before it exited. */
export const startFailure = (stderr: string): FleetError =>
	new FleetError(ABOUT_THE_MODEL.test(stderr) ? "model_unavailable" : "start_failed", stderr);
