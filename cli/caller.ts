// A command may be typed by a person, or run by an instance's own bash tool.
import { INSTANCE_VARIABLE } from "../pi/environment.ts";
import { hasCode } from "../protocol/errors.ts";

/** The id of the instance that this command runs inside, if any. */
export const callingInstance = (): string | undefined => process.env[INSTANCE_VARIABLE] || undefined;

/** Unread marks are the person's, so what an instance reads stays unread. */
export const sparesMarks = (): boolean => callingInstance() !== undefined;

/** Runs `read` with `peek` if that is wanted. A machine that is too old for it marks the outcome read, as it always has. */
export function peekIfPossible<T>(wanted: boolean, read: (peek: boolean) => Promise<T>): Promise<T> {
	return read(wanted).catch((error) => {
		if (wanted && hasCode(error, "incompatible")) return read(false);
		throw error;
	});
}
