import { createHmac, scryptSync } from "node:crypto";
import { sameSecret } from "../../mesh/keys.ts";

/** Derives grants and tokens from the API key, so radius processes that share the key accept each other's. */
export class Credentials {
	readonly #apiKey: string;
	readonly #secret: Buffer;

	constructor(apiKey: string) {
		this.#apiKey = apiKey;
		// Members hold values derived from the key. Key stretching makes it slow to guess a weak key from those values.
		this.#secret = scryptSync(apiKey, "pi-fleet radius 1", 32);
	}

	/** The same for all processes with this key, and safe to show. */
	get clusterId(): string {
		return this.#derive("cluster").slice(0, 12);
	}

	isApiKey(token: string): boolean {
		return sameSecret(token, this.#apiKey);
	}

	/** A grant proves that a fleet was enrolled. To log in, a machine also needs a key that is in the roster. */
	grant(fleet: string): string {
		return this.#derive(`grant ${fleet}`);
	}

	memberToken(fleet: string, machine: string): string {
		return `${fleet}.${machine}.${this.#derive(`member ${fleet} ${machine}`)}`;
	}

	/** Returns the member that the token was issued to. That member may have been revoked since. */
	bearerOf(token: string): { fleet: string; machine: string } | undefined {
		const [fleet = "", machine = ""] = token.split(".");
		return sameSecret(token, this.memberToken(fleet, machine)) ? { fleet, machine } : undefined;
	}

	#derive(statement: string): string {
		return createHmac("sha256", this.#secret).update(statement).digest("hex");
	}
}
