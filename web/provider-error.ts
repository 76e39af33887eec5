const QUOTED_MESSAGE = /^([^{]{0,80})\{.*?"message":\s*"((?:[^"\\]|\\")+)"/s;

/** A provider's error is often a status and a body of JSON, of which a list has room for only the message. */
export function readableError(error: string): string {
	const [, status, message] = error.match(QUOTED_MESSAGE) ?? [];
	return message ? status + message.replaceAll('\\"', '"') : error;
}
