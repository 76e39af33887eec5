import { signal } from "@preact/signals";

function readRoute(): string[] {
	try {
		return location.hash.split("/").slice(1).map(decodeURIComponent);
	} catch {
		return ["unknown"];
	}
}

/** The parts of the fragment, such as `["i", ADDRESS, "review"]`. */
export const route = signal(readRoute());
addEventListener("hashchange", () => {
	route.value = readRoute();
});

export const pathTo = (...parts: string[]): string => `#/${parts.map(encodeURIComponent).join("/")}`;

export function go(...parts: string[]): void {
	location.hash = pathTo(...parts);
}
