// A radius in a process of its own. The one argument is the options of `serveRadius`, as JSON.
import { serveRadius } from "../../radius/server/serve.ts";

await serveRadius({ ...JSON.parse(process.argv[2] ?? "{}"), env: process.env });
