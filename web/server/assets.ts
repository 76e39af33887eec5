import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import type { Handler } from "hono";
import { getMimeType } from "hono/utils/mime";
import { FleetError } from "../../client/index.ts";
import { namesIn } from "../../system/files.ts";

/** These have a hash of their content in their names. */
const IMMUTABLE = /-[A-Z0-9]{8}\.\w+$/;

/** Serves the built page from memory, so an upgrade under a running server cannot mix two builds. It holds no data. */
export function assetsIn(dir: string): Handler {
	const files = new Map(
		namesIn(dir).map((name) => {
			const plain = readFileSync(join(dir, name));
			return [name === "index.html" ? "/" : `/${name}`, { name, plain, gzipped: gzipSync(plain, { level: 9 }) }];
		}),
	);
	if (!files.has("/"))
		throw new FleetError("web_start_failed", `The page is not built in ${dir}.`, { remedy: "Run `npm run build`." });
	return (c) => {
		const file = files.get(c.req.path);
		if (!file) return c.notFound();
		const gzip = /\bgzip\b/.test(c.req.header("accept-encoding") ?? "");
		return c.body(gzip ? file.gzipped : file.plain, 200, {
			"content-type": getMimeType(file.name) ?? "application/octet-stream",
			"cache-control": IMMUTABLE.test(file.name) ? "max-age=31536000, immutable" : "no-cache",
			vary: "accept-encoding",
			...(gzip && { "content-encoding": "gzip" }),
		});
	};
}
