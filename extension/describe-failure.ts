import { FleetError, messageOf } from "../protocol/errors.ts";
import { printable } from "../protocol/text.ts";

/** Pi shows only an error's message, so the remedy has to be part of it. */
export const describeFailure = (error: unknown): string =>
	printable(error instanceof FleetError ? `${error.message} ${error.remedy}`.trim() : messageOf(error));

export const refusal = (message: string, remedy: string): FleetError =>
	new FleetError("bad_request", message, { remedy });
