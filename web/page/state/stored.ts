import { type Signal, signal } from "@preact/signals";

const signals = new Map<string, Signal>();

function read(key: string): unknown {
	try {
		return JSON.parse(localStorage.getItem(key) ?? "null");
	} catch {
		return null;
	}
}

/** A value that survives a reload. There is one signal for each key, and other tabs share it. */
export function stored<T>(key: string, initial: T): Signal<T> {
	const known = signals.get(key);
	if (known) return known;
	const value = signal((read(key) ?? initial) as T);
	value.subscribe((now) => {
		try {
			if (JSON.stringify(now) === JSON.stringify(initial)) localStorage.removeItem(key);
			else localStorage.setItem(key, JSON.stringify(now));
		} catch {
			// With the storage full, the value still lasts as long as the page.
		}
	});
	addEventListener("storage", (event) => {
		if (event.key === key || event.key === null) value.value = (read(key) ?? initial) as T;
	});
	signals.set(key, value);
	return value;
}
