// Starts one of the bundles in dist/ with Node's compile cache: run.cjs NAME ARGS...
const { enableCompileCache, flushCompileCache } = require("node:module");

enableCompileCache();
require(`../dist/${process.argv.splice(2, 1)[0]}.js`);
setTimeout(() => {
	// Node writes the cache at exit, which may be weeks away.
	flushCompileCache();
	// By default V8 lets garbage grow to four times the heap. Set before start-up, this would void Node's own code cache.
	require("node:v8").setFlagsFromString("--heap-growing-percent=30");
}, 1000).unref();
