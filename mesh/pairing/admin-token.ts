// What a person carries to a machine, so that it trusts a new admin key. It is no secret, but it must be the right one.
import { deflateSync, inflateSync } from "node:zlib";
import { Enrolment } from "../../protocol/api/membership.ts";
import { FleetError } from "../../protocol/errors.ts";
import { MAX_FRAME_BYTES } from "../limits.ts";

const PREFIX = "pifleet-admin1.";

export const encodeAdminToken = (enrolment: Enrolment): string =>
	PREFIX + deflateSync(JSON.stringify(enrolment)).toString("base64url");

export function decodeAdminToken(pasted: string): Enrolment {
	try {
		const packed = Buffer.from(pasted.replace(/\s/g, "").replace(PREFIX, ""), "base64url");
		return Enrolment.parse(JSON.parse(inflateSync(packed, { maxOutputLength: MAX_FRAME_BYTES }).toString()));
	} catch {
		throw new FleetError("bad_invite", `That is not a whole token that starts with "${PREFIX}".`, {
			remedy: "Run `pi-fleet admin token` on the new admin, and paste all that it prints.",
		});
	}
}
