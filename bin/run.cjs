// Starts one of the bundles in dist/ with Node's compile cache: run.cjs NAME ARGS...
const { enableCompileCache, flushCompileCache } = require("node:module");

const V8_FLAGS = [
	// By default V8 lets garbage grow to four times the heap.
	"--heap-growing-percent=30",
	// Collects sooner and gives freed pages back, which saves 15 MB in a supervisor with 1,000 records.
	"--optimize-for-size",
	// undici parses HTTP in WebAssembly, which V8 would optimise after a few heartbeats at a lasting cost of 15 MB.
	"--no-wasm-dynamic-tiering",
	"--no-wasm-tier-up",
	// A background compile that awaits a collection makes process.exit hang for ever (nodejs/node#54918).
	"--no-concurrent-sparkplug",
];

enableCompileCache();
require(`../dist/${process.argv.splice(2, 1)[0]}.js`);
// Node writes the cache at exit, which may be weeks away.
flushCompileCache();
// Set any earlier, these would void the caches that start-up relies on.
for (const flag of V8_FLAGS) require("node:v8").setFlagsFromString(flag);
