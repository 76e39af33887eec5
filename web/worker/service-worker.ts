// Keeps the page's own files for when the server is out of reach, and shows push notifications. It never sees data.
import type { Notice } from "../notice.ts";

declare const self: ServiceWorkerGlobalScope;
/** Set by the build. The names hold hashes, so each build has a worker of its own. */
declare const PAGE_FILES: string[];

const CACHE = PAGE_FILES.join();
const PATIENCE_MS = 4_000;

self.addEventListener("install", (event) => {
	event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(PAGE_FILES).then(() => self.skipWaiting())));
});

self.addEventListener("activate", (event) => {
	const dropOlder = async () => {
		for (const name of await caches.keys()) if (name !== CACHE) await caches.delete(name);
		await self.clients.claim();
	};
	event.waitUntil(dropOlder());
});

/** The server's copy of the page comes first, so that an upgrade shows at the next load. */
async function load(request: Request, path: string): Promise<Response> {
	const kept = await caches.match(path, { ignoreVary: true });
	if (!kept) return fetch(request);
	if (path !== "/") return kept;
	const fresh = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS), redirect: "manual" }).catch(() => kept);
	return fresh.status >= 500 ? kept : fresh;
}

self.addEventListener("fetch", (event) => {
	const { pathname } = new URL(event.request.url);
	if (event.request.method === "GET" && PAGE_FILES.includes(pathname)) event.respondWith(load(event.request, pathname));
});

self.addEventListener("push", (event) => {
	const { title, body, tag, path }: Notice = event.data?.json() ?? {};
	event.waitUntil(self.registration.showNotification(title, { body, tag, icon: "/icon-192.png", data: path }));
});

self.addEventListener("notificationclick", (event) => {
	event.notification.close();
	const show = async () => {
		const [open] = await self.clients.matchAll({ type: "window" });
		const url = `/${event.notification.data}`;
		await (open ? (await open.focus()).navigate(url) : self.clients.openWindow(url));
	};
	event.waitUntil(show());
});
