import { createHmac, scryptSync } from "node:crypto";
import { sameSecret } from "../../mesh/keys.ts";

/** Everything derives from the API key, so processes that share it honour each other's grants and tokens. */
export class Credentials {
	readonly #apiKey: string;
	readonly #secret: Buffer;

	constructor(apiKey: string) {
		this.#apiKey = apiKey;
		// Members hold values derived from the key. Stretching makes guessing a weak one from them slow.
		this.#secret = scryptSync(apiKey, "pi-fleet radius 1", 32);
	}

	/** The same for all processes with this key, and safe to show. */
	get clusterId(): string {
		return this.#derive("cluster").slice(0, 12);
	}

	isApiKey(token: string): boolean {
		return sameSecret(token, this.#apiKey);
	}

	/** Says that a fleet was enrolled. It admits nobody without a place in the roster and the key that goes with it. */
	grant(fleet: string): string {
		return this.#derive(`grant ${fleet}`);
	}

	memberToken(fleet: string, machine: string): string {
		return `${fleet}.${machine}.${this.#derive(`member ${fleet} ${machine}`)}`;
	}

	/** Whom the token was issued to. They may since have been revoked. */
	bearerOf(token: string): { fleet: string; machine: string } | undefined {
		const [fleet = "", machine = ""] = token.split(".");
		return sameSecret(token, this.memberToken(fleet, machine)) ? { fleet, machine } : undefined;
	}

	#derive(statement: string): string {
		return createHmac("sha256", this.#secret).update(statement).digest("hex");
	}
}
