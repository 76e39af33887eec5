import * as z from "zod";
import { INSTANCE_REMEDIES } from "./remedies/instances.ts";
import { MACHINE_REMEDIES } from "./remedies/machines.ts";
import { WEB_REMEDIES } from "./remedies/web.ts";
import { WORKSPACE_REMEDIES } from "./remedies/workspaces.ts";

const REMEDIES = { ...INSTANCE_REMEDIES, ...MACHINE_REMEDIES, ...WORKSPACE_REMEDIES, ...WEB_REMEDIES };
export type ErrorCode = keyof typeof REMEDIES;

export const Failure = z.object({ code: z.string(), message: z.string(), remedy: z.string() });
export type Failure = z.infer<typeof Failure>;

/** Programs match `code`. People and models read `message` (what happened) and `remedy` (what to do). */
export class FleetError extends Error {
	override readonly name = "FleetError";
	/** A newer peer may send a code that this release does not list. */
	readonly code: ErrorCode | (string & {});
	readonly remedy: string;

	constructor(code: ErrorCode, message: string, options?: ErrorOptions & { remedy?: string }) {
		super(message, options);
		this.code = code;
		this.remedy = options?.remedy ?? REMEDIES[code];
	}

	/** Anything that is not already a FleetError is a fault of ours, unless it is the disk's. */
	static from(error: unknown): FleetError {
		if (error instanceof FleetError) return error;
		if (hasCode(error, "ERR_MODULE_NOT_FOUND")) {
			const remedy = "Run `pi-fleet shutdown` there, then try again. Its instances keep running.";
			const message = `pi-fleet was upgraded or removed under a running supervisor. ${messageOf(error)}`;
			return new FleetError("incompatible", message, { cause: error, remedy });
		}
		const code = hasCode(error, "ENOSPC", "EDQUOT", "EROFS") ? "state_unwritable" : "internal";
		return new FleetError(code, messageOf(error), { cause: error });
	}

	static fromFailure({ code, message, remedy }: Failure): FleetError {
		return new FleetError(code as ErrorCode, message, { remedy });
	}

	toFailure(): Failure {
		return { code: this.code, message: this.message, remedy: this.remedy };
	}
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Matches our codes and Node's, such as ENOENT. */
export const hasCode = (error: unknown, ...codes: (ErrorCode | `E${string}`)[]): boolean =>
	error instanceof Error && "code" in error && codes.some((code) => code === error.code);

/** Otherwise zod describes every element of a wrong array, and a small message could fill the heap. */
const AT_FIRST_ISSUE: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true };

/** For a value from another process. */
export function checked<Schema extends z.ZodType>(schema: Schema, value: unknown, what: string): z.output<Schema> {
	const parsed = schema.safeParse(value, AT_FIRST_ISSUE);
	if (parsed.success) return parsed.data;
	throw new FleetError("bad_request", `Invalid ${what}: ${explain(parsed.error)}`);
}

/** One line that names each offending field. */
export const explain = (error: z.ZodError): string =>
	error.issues.map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message)).join("; ");
