// Usage: radius OPTIONS, where OPTIONS is the JSON of ServeOptions without `env`.
import { FleetError } from "../../protocol/errors.ts";
import { printable } from "../../protocol/text.ts";
import { serveRadius } from "./serve.ts";

async function main(options = "{}"): Promise<number> {
	try {
		await serveRadius({ ...JSON.parse(options), env: process.env });
		return 0;
	} catch (error) {
		const { message, remedy } = FleetError.from(error);
		console.error(printable(`pi-fleet: ${message}\n${remedy}`));
		return 1;
	}
}

void main(process.argv[2]).then(process.exit);
