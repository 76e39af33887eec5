import { FleetError, hasCode } from "../errors.ts";
import { oneLine, shellWord } from "../text.ts";

/** A command in a remedy that takes an instance and has none yet. */
const UNADDRESSED =
	/`pi-fleet (?:abort|attach|diff|fork|land|logs|move|pull|resume|retry|rm|status|stop|sync|wait)(?=`| --)/g;

export const addressCommands = (text: string, address: string): string =>
	oneLine(address) === address ? text.replace(UNADDRESSED, (command) => `${command} ${shellWord(address)}`) : text;

/**
 * Puts `address` into the commands of an error's remedy, so that they work when pasted.
 * The client does this, because the machine that raised the error does not know what its instance is called here.
 */
export function addressRemedy<T>(error: T, address: string): T | FleetError {
	// The remedy for a taken label is about the label's owner.
	if (!(error instanceof FleetError) || hasCode(error, "label_taken")) return error;
	const remedy = addressCommands(error.remedy, address);
	return remedy === error.remedy ? error : FleetError.fromFailure({ ...error.toFailure(), remedy });
}
