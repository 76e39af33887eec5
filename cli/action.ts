import { existsSync } from "node:fs";
import { type Command, InvalidArgumentError } from "commander";
import { Connection } from "../client/connection.ts";
import { FleetClient } from "../client/fleet-client.ts";
import { FleetError, hasCode } from "../protocol/errors.ts";
import { defaultStateDir, statePaths } from "../state/paths.ts";
import { takeNotices } from "../workspace/store/notices.ts";
import { print, type Report, tell } from "./output.ts";

export type Invocation<Options> = { fleet: FleetClient; args: string[]; options: Options; json: boolean };

/** Warns of unknown settings. Returns the fault of a file that cannot be read at all, which need not stop the command. */
async function warnAboutConfig(): Promise<FleetError | undefined> {
	const { config } = statePaths(defaultStateDir(process.env));
	if (!existsSync(config)) return undefined;
	const { configWarnings } = await import("../state/config.ts");
	try {
		for (const warning of configWarnings(config)) tell(`Warning: ${warning}`);
		return undefined;
	} catch (error) {
		if (!hasCode(error, "bad_config")) throw error;
		return FleetError.from(error);
	}
}

/** Turns `run` into a command's action, which prints its report or its error and closes the connection. */
export function action<Options = object>(run: (invocation: Invocation<Options>) => Promise<Report | undefined>) {
	return async function (this: Command): Promise<void> {
		const { json = false, ...options } = this.optsWithGlobals();
		const type = `${this.name()}_result`;
		let fleet: FleetClient | undefined;
		try {
			fleet = new FleetClient();
			const configFault = this.name() === "doctor" ? undefined : await warnAboutConfig();
			const report = await run({ fleet, args: this.args, options: options as Options, json });
			if (configFault)
				tell(
					`Warning: ${configFault.message} Until it is mended, no instance starts or sleeps, and no notification is sent.`,
				);
			if (report) await print(type, report, json);
		} catch (error) {
			await print(type, { fields: {}, error: FleetError.from(error) }, json);
		} finally {
			if (fleet) for (const notice of takeNotices(statePaths(defaultStateDir(process.env)).workspaces)) tell(notice);
			fleet?.close();
		}
	};
}

/** For the commands that the SDK does not offer. */
export async function withConnection<T>(use: (connection: Connection) => Promise<T>, withheld?: string[]): Promise<T> {
	const connection = new Connection({}, withheld);
	return use(connection).finally(() => connection.close());
}

/** For a command about the fleet's own radius. A supervisor that inherited the key would send it to the default one. */
export const withRadiusKey = <T>(use: (connection: Connection) => Promise<T>): Promise<T> =>
	withConnection(use, ["PI_RADIUS_API_KEY"]);

export const repeatable = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const usageError = (message: string, remedy?: string) => new FleetError("bad_request", message, { remedy });

export function positiveInteger(text: string): number {
	if (/^[1-9]\d*$/.test(text)) return Number(text);
	throw new InvalidArgumentError("It must be a whole number above zero.");
}

export function positiveNumber(text: string): number {
	const value = Number(text.replace(/^\$/, ""));
	if (value > 0 && Number.isFinite(value)) return value;
	throw new InvalidArgumentError("It must be a number above zero.");
}
