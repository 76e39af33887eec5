import { FleetError } from "../protocol/errors.ts";
import { oneLine } from "../protocol/text.ts";

export function httpUrl(text: string): URL {
	const url = URL.parse(text.trim());
	if (url?.protocol === "http:" || url?.protocol === "https:") return url;
	throw new FleetError("bad_radius_url", `"${oneLine(text, 200)}" is not an http or https URL.`);
}

/** The URL that radius's routes are appended to. It may have a path, and never ends with a slash. */
export function radiusBase(text: string): string {
	const url = httpUrl(text);
	if (url.href === url.origin + url.pathname) return url.href.replace(/\/+$/, "");
	throw new FleetError("bad_radius_url", `The radius URL for ${url.origin} has a query, a fragment or a user name.`);
}
